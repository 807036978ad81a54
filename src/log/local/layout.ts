import { createHash } from 'node:crypto'
import type { Snapshot, Transaction } from './platform.js'

/** Raise it with any change to the keys below, or to their values, that an older release would misread. */
export const FORMAT_VERSION = 1

/** Kafka's rule for the name of a topic. */
export const LEGAL_NAME = /^[\w.-]{1,249}$/

/** Every key in storage. Batches are binary, and the other values are JSON. */
export const keys = {
  format: 'format',
  topic: (topic: string) => `topic/${safe(topic)}`,
  allTopics: ['topic/', 'topic0'],
  partition: (partitionId: string) => `partition/${partitionId}`,
  /** By the batch's last offset, so that a scan from any offset begins with the batch that holds it. */
  batch: (partitionId: string, lastOffset: number) => `batch/${partitionId}/${sortable(lastOffset)}`,
  writer: (writerId: string) => `writer/${safe(writerId)}`,
  fence: (partitionId: string, writerId: string) => `fence/${partitionId}/${safe(writerId)}`,
  group: (group: string) => `group/${safe(group)}`,
  groupOffset: (group: string, partitionId: string) => `offset/${safe(group)}/${partitionId}`,
} as const

export function getJson<T>(snapshot: Snapshot, key: string): T | undefined {
  const bytes = snapshot.get(key)
  return bytes && (JSON.parse(bytes.toString()) as T)
}

export function putJson(transaction: Transaction, key: string, value: unknown): void {
  transaction.put(key, Buffer.from(JSON.stringify(value)))
}

function safe(name: string): string {
  return LEGAL_NAME.test(name) ? name : `#${createHash('sha256').update(name).digest('base64url')}`
}

function sortable(offset: number): string {
  return String(offset).padStart(16, '0')
}
