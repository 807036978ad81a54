import { LogError, type LogErrorKind, type LogRecord, type Page } from '../log.js'
import { sealBatch, unpackBatch, type PackedBatch, type StoredBatch } from './batch.js'
import { getJson, keys } from './layout.js'
import type { Snapshot, Transaction } from './platform.js'
import type { Topic } from './topics.js'

const PAGE_BYTES = 1024 * 1024
/** The most that housekeeping goes through in one commit, so that appends do not wait long behind it. */
const SLICE_BYTES = 256 * 1024

export interface PartitionState {
  start: number
  end: number
  latestTimestamp: number
  bytes: number
  /** Appended since compaction was last planned. */
  dirtyBytes: number
  /** No key appears twice before this offset. */
  compactedTo: number
  plannedCompaction?: { to: number; dueAtMs: number }
  tombstonesDueAtMs?: number
  /** A process is compacting, and the others leave it to that one until then. */
  claimedUntilMs?: number
}

export interface HeldBatch extends StoredBatch {
  readonly lastOffset: number
  readonly size: number
}

export const partitionId = (topic: Topic, index: number) => `${topic.id}/${index}`

/** One partition as a snapshot or a transaction has it. Changes to `state` are saved when the transaction ends. */
export class Partition {
  readonly topic: Topic
  readonly id: string
  readonly state: PartitionState
  readonly #index: number
  readonly #snapshot: Snapshot

  constructor(snapshot: Snapshot, topic: Topic, index: number) {
    this.topic = topic
    this.id = partitionId(topic, index)
    this.#index = index
    this.#snapshot = snapshot
    if (!Number.isInteger(index) || index < 0 || index >= topic.partitions) this.#fail('missing', 'does not exist')
    const stored = getJson<PartitionState>(snapshot, keys.partition(this.id))
    this.state = stored ?? { start: 0, end: 0, latestTimestamp: 0, bytes: 0, dirtyBytes: 0, compactedTo: 0 }
  }

  read(offset: number): Page {
    const { start, end } = this.state
    this.#checkRange(offset, start)
    const records: LogRecord[] = []
    let size = 0
    for (const batch of this.batches(offset, end)) {
      for (const record of batch.records) if (record.offset >= offset) records.push(record)
      size += batch.size
      if (size >= PAGE_BYTES) return { records, next: batch.lastOffset + 1, end }
    }
    return { records, next: end, end }
  }

  offsetAt(timeMs: number): number {
    const { start, end } = this.state
    let [low, high] = [start, end]
    while (low < high) {
      const middle = Math.floor((low + high) / 2)
      const [batch] = this.batches(middle, end)
      if (batch && batch.latestTimestamp < timeMs) low = batch.lastOffset + 1
      else high = middle
    }
    for (const batch of this.batches(low, end)) {
      if (batch.timestamp >= timeMs) return batch.records.find((record) => record.offset >= start)!.offset
    }
    return end
  }

  /** The batches whose last offset is at or after `from`, and before `to`. */
  *batches(from: number, to: number): Generator<HeldBatch> {
    if (from >= to) return
    for (const bytes of this.#snapshot.scan(keys.batch(this.id, from), keys.batch(this.id, to))) {
      const batch = unpackBatch(bytes) ?? this.#fail('corrupt', `has a damaged batch at or after offset ${from}`)
      const lastOffset = batch.records.at(-1)!.offset
      from = lastOffset + 1
      yield { ...batch, lastOffset, size: bytes.length }
    }
  }

  /** The first of `batches`, as many as housekeeping takes at a time. */
  slice(from: number, to: number): HeldBatch[] {
    const slice: HeldBatch[] = []
    let size = 0
    for (const batch of this.batches(from, to)) {
      slice.push(batch)
      if ((size += batch.size) >= SLICE_BYTES) break
    }
    return slice
  }

  checkAccepts(batch: PackedBatch): void {
    const { batchBytesMax, compacts } = this.topic
    if (batch.count === 0) this.#fail('refused', 'cannot take a batch with no records')
    if (compacts && batch.hasNullKey) this.#fail('refused', 'is compacted, so every record needs a key')
    if (batch.kafkaBytes > batchBytesMax) {
      this.#fail('refused', `cannot take a batch of ${batch.kafkaBytes} bytes: max.message.bytes is ${batchBytesMax}`)
    }
  }

  append(transaction: Transaction, batch: PackedBatch, timestamp: number): number {
    const { state } = this
    const baseOffset = state.end
    const latestTimestamp = Math.max(state.latestTimestamp, timestamp)
    const bytes = sealBatch(batch, { baseOffset, timestamp, latestTimestamp, compactedAtMs: 0 })
    state.end += batch.count
    state.latestTimestamp = latestTimestamp
    state.dirtyBytes += bytes.length
    this.store(transaction, state.end - 1, bytes)
    return baseOffset
  }

  store(transaction: Transaction, lastOffset: number, bytes: Buffer): void {
    transaction.put(keys.batch(this.id, lastOffset), bytes)
    this.state.bytes += bytes.length
  }

  remove(transaction: Transaction, batch: HeldBatch): void {
    transaction.remove(keys.batch(this.id, batch.lastOffset))
    this.state.bytes -= batch.size
  }

  /** Only moves the start. The cleaner frees the space. */
  trim(offset: number): void {
    if (!this.topic.deletes) this.#fail('refused', 'cannot be trimmed, because its cleanup.policy lacks "delete"')
    this.#checkRange(offset, 0)
    this.state.start = Math.max(this.state.start, offset)
  }

  #checkRange(offset: number, least: number): void {
    const { start, end } = this.state
    if (Number.isInteger(offset) && offset >= least && offset <= end) return
    this.#fail('outOfRange', `has no offset ${offset}: it starts at ${start} and ends at ${end}`)
  }

  #fail(kind: LogErrorKind, problem: string): never {
    const topic = this.topic.name
    throw new LogError(kind, `Partition ${this.#index} of the topic "${topic}" ${problem}.`, { topic })
  }
}
