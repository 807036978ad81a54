import { isUtf8 } from 'node:buffer'
import type { MemoryCluster } from '../log/local/memory.js'
import type { LogRecord } from '../log/log.js'

export interface PublishedRecord<Value = unknown> {
  key: string | null
  /** Decoded if it is JSON, and otherwise its text or its bytes. A tombstone's is `null`. */
  value: Value
  headers: Record<string, string | null>
}

/** All of a topic's records, oldest first. */
export function readTopic({ broker }: MemoryCluster, topic: string): PublishedRecord[] {
  const partitions = broker.read((snapshot) => broker.topics.find(snapshot, topic))?.partitions ?? 0
  const recordsOf = (partition: number) =>
    broker.readPartition({ topic, partition }, (held) => [...held.batches(held.state.start, held.state.end)])
  return Array.from({ length: partitions }, (_, partition) => recordsOf(partition))
    .flat()
    .flatMap(({ records }) => records)
    .sort((a, b) => a.timestamp - b.timestamp)
    .map(toPublished)
}

function toPublished({ key, value, headers }: LogRecord): PublishedRecord {
  return {
    key: textOf(key),
    value: value && decode(value),
    headers: Object.fromEntries(headers.map((header) => [header.name, textOf(header.value)])),
  }
}

const textOf = (bytes: Buffer | null) => bytes && bytes.toString()

function decode(bytes: Buffer): unknown {
  if (!isUtf8(bytes)) return bytes
  try {
    return JSON.parse(bytes.toString())
  } catch {
    return bytes.toString()
  }
}
