import { createHash } from 'node:crypto'
import type { LogRecord, Place } from '../log.js'
import { packBatch, sealBatch } from './batch.js'
import type { Broker, Commit } from './broker.js'
import type { HeldBatch, Partition } from './partition.js'

/** Bounds the memory of one pass. What lies beyond these keys is left to the next. */
const KEYS_MAX = 250_000
const KEY_BYTES_HELD_MAX = 128
/** Short, since its holder may have died, and two passes at once only waste work. */
const CLAIM_MS = 5000

/** Whether `compact` has anything to do. */
export function needsCompaction(partition: Partition, nowMs: number): boolean {
  if (!partition.topic.compacts || nowMs < (partition.state.claimedUntilMs ?? 0)) return false
  return needsPlan(partition) || isPlanDue(partition, nowMs) || nowMs >= (partition.state.tombstonesDueAtMs ?? Infinity)
}

/**
 * Keeps only the last record of each key. Waiting until enough of the partition is new keeps the cost of a pass in
 * proportion to what was written. A pass may be cut short at any commit, or overlap with another process's.
 */
export async function compact(broker: Broker, place: Place): Promise<void> {
  const range = await broker.write((commit) => claim(commit.partition(place), commit.nowMs))
  if (!range) return
  const pass = new Pass(broker, place)
  await pass.sweep(await pass.index(range.from, range.to))
}

function needsPlan({ state, topic }: Partition): boolean {
  return !state.plannedCompaction && state.dirtyBytes > 0 && state.dirtyBytes >= state.bytes * topic.dirtyRatio
}

function isPlanDue({ state }: Partition, nowMs: number): boolean {
  return nowMs >= (state.plannedCompaction?.dueAtMs ?? Infinity)
}

function claim(partition: Partition, nowMs: number): { from: number; to: number } | undefined {
  const { state, topic } = partition
  if (needsPlan(partition)) {
    state.plannedCompaction = { to: state.end, dueAtMs: nowMs + topic.compactionLagMs }
    state.dirtyBytes = 0
  }
  if (!needsCompaction(partition, nowMs)) return undefined
  state.claimedUntilMs = nowMs + CLAIM_MS
  return { from: state.compactedTo, to: isPlanDue(partition, nowMs) ? state.plannedCompaction!.to : state.compactedTo }
}

class Pass {
  readonly #broker: Broker
  readonly #place: Place
  readonly #lastOffsets = new Map<string, number>()
  #oldestTombstoneAtMs = Infinity

  constructor(broker: Broker, place: Place) {
    this.#broker = broker
    this.#place = place
  }

  /** Notes the last offset of each key, and gives how far it got. */
  async index(from: number, to: number): Promise<number> {
    while (this.#lastOffsets.size < KEYS_MAX) {
      const slice = this.#slice(from, to)
      if (slice.length === 0) return to
      for (const { records } of slice) for (const record of records) this.#lastOffsets.set(keyOf(record), record.offset)
      from = slice.at(-1)!.lastOffset + 1
      await this.#yieldTurn()
    }
    return from
  }

  /** Goes from oldest to newest, so that a tombstone outlasts all that it deletes. */
  async sweep(to: number): Promise<void> {
    const { clock } = this.#broker.platform
    for (let slice = this.#slice(0, to); slice.length > 0;) {
      const [from, next] = [slice[0]!.lastOffset, slice.at(-1)!.lastOffset + 1]
      const nowMs = clock.nowMs()
      const { topic } = this.#broker.readPartition(this.#place, (partition) => partition)
      if (slice.some((batch) => this.#survivors(batch, nowMs - topic.tombstoneRetentionMs))) {
        await this.#broker.write((commit) => this.#rewrite(commit, from, next))
      } else await this.#yieldTurn()
      slice = this.#slice(next, to)
    }
    await this.#broker.write((commit) => this.#finish(commit, to))
  }

  #rewrite({ partition: partitionAt, transaction, nowMs }: Commit, from: number, to: number): void {
    const partition = partitionAt(this.#place)
    partition.state.claimedUntilMs = nowMs + CLAIM_MS
    // Read again under the lock: retention, or another pass, may have changed these batches.
    for (const batch of Array.from(partition.batches(from, to))) {
      const kept = this.#survivors(batch, nowMs - partition.topic.tombstoneRetentionMs)
      if (!kept) continue
      partition.remove(transaction, batch)
      if (kept.length === 0) continue
      const compactedAtMs = kept.some(isTombstone) ? batch.compactedAtMs || nowMs : 0
      if (compactedAtMs > 0) this.#noteTombstone(compactedAtMs)
      const packed = packBatch(kept, (index) => kept[index]!.offset - batch.baseOffset)
      partition.store(transaction, kept.at(-1)!.offset, sealBatch(packed, { ...batch, compactedAtMs }))
    }
  }

  /**
   * The records to keep, or `undefined` if the batch can stay as it is. A tombstone's time runs from the pass that
   * first kept it, so that a reader who has just seen the deleted value still finds it.
   */
  #survivors(batch: HeldBatch, expiredUpToMs: number): LogRecord[] | undefined {
    const { records, compactedAtMs } = batch
    const hasExpired = compactedAtMs > 0 && compactedAtMs <= expiredUpToMs
    const kept = records.filter(
      (record) => record.offset >= (this.#lastOffsets.get(keyOf(record)) ?? 0) && !(hasExpired && isTombstone(record)),
    )
    const hasTombstone = kept.some(isTombstone)
    if (kept.length < records.length || (hasTombstone && compactedAtMs === 0)) return kept
    if (hasTombstone) this.#noteTombstone(compactedAtMs)
    return undefined
  }

  #finish({ partition, nowMs }: Commit, to: number): void {
    const { state, topic } = partition(this.#place)
    state.compactedTo = Math.max(state.compactedTo, to)
    delete state.claimedUntilMs
    if (state.plannedCompaction && state.plannedCompaction.to <= to) delete state.plannedCompaction
    if (state.compactedTo > to) return
    // A steady flow of tombstones must not cause a pass for each one that expires.
    const dueAtMs = Math.max(this.#oldestTombstoneAtMs, nowMs - topic.tombstoneRetentionMs * 0.75)
    state.tombstonesDueAtMs = dueAtMs === Infinity ? undefined : dueAtMs + topic.tombstoneRetentionMs
  }

  #noteTombstone(compactedAtMs: number): void {
    this.#oldestTombstoneAtMs = Math.min(this.#oldestTombstoneAtMs, compactedAtMs)
  }

  #slice(from: number, to: number): HeldBatch[] {
    return this.#broker.readPartition(this.#place, (partition) =>
      partition.slice(Math.max(from, partition.state.start), to),
    )
  }

  #yieldTurn(): Promise<void> {
    return new Promise((resolve) => this.#broker.platform.clock.soon(resolve))
  }
}

function isTombstone(record: LogRecord): boolean {
  return record.value === null
}

// A digest is marked with a character that no latin1 text has.
function keyOf({ key }: LogRecord): string {
  if (key!.length <= KEY_BYTES_HELD_MAX) return key!.toString('latin1')
  return `…${createHash('sha256').update(key!).digest('base64')}`
}
