import type { Place } from '../log.js'
import type { Broker, Commit } from './broker.js'
import { compact, needsCompaction } from './compaction.js'
import type { HeldBatch, Partition } from './partition.js'
import type { Cancel } from './platform.js'

/** Soon after opening, so that a directory used only by short-lived processes is cleaned too. */
const FIRST_ROUND_MS = 1000
const INTERVAL_MS = 5000

/** Frees the space of trimmed, expired and superseded records, in the background. */
export function startCleaner(broker: Broker): Cancel {
  const { clock } = broker.platform
  let isStopped = false
  const run = async () => {
    await clean(broker)
    if (!isStopped) cancel = clock.after(INTERVAL_MS, () => void run())
  }
  let cancel = clock.after(FIRST_ROUND_MS, () => void run())
  return () => {
    isStopped = true
    cancel()
  }
}

/** One round over every partition. It never rejects: appends and reads meet the same faults, and report them. */
export async function clean(broker: Broker): Promise<void> {
  try {
    for (const { name, partitions } of broker.read((snapshot) => broker.topics.all(snapshot))) {
      for (let partition = 0; partition < partitions; partition++) {
        await cleanPartition(broker, { topic: name, partition }).catch(() => {})
      }
    }
  } catch {
    // The next round tries again.
  }
}

async function cleanPartition(broker: Broker, place: Place): Promise<void> {
  const check = (isDue: (partition: Partition, nowMs: number) => boolean) =>
    broker.readPartition(place, (partition) => isDue(partition, broker.platform.clock.nowMs()))
  while (check(isOldestExpired)) await broker.write((commit) => dropExpired(commit, place))
  if (check(needsCompaction)) await compact(broker, place)
}

function isOldestExpired(partition: Partition, nowMs: number): boolean {
  if (!partition.topic.deletes) return false
  const [oldest] = partition.batches(0, partition.state.end)
  return oldest !== undefined && isExpired(partition, oldest, nowMs)
}

function isExpired({ state, topic }: Partition, batch: HeldBatch, nowMs: number): boolean {
  return (
    batch.lastOffset < state.start ||
    nowMs - batch.timestamp > topic.retentionMs ||
    state.bytes - batch.size >= topic.retentionBytes
  )
}

function dropExpired(commit: Commit, place: Place): void {
  const partition = commit.partition(place)
  const { state } = partition
  for (const batch of partition.slice(0, state.end)) {
    if (!isExpired(partition, batch, commit.nowMs)) return
    partition.remove(commit.transaction, batch)
    state.start = Math.max(state.start, batch.lastOffset + 1)
  }
}
