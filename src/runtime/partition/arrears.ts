import { pause, within } from '../pump.js'
import type { Partition } from './partition.js'

// Longer than the signals group takes to drop a dead member.
const WAIT_MAX_MS = 15_000
const POLL_MS = 100

/**
 * Resolves once what was sent before the take-over has been decided on. Deadlines wait for this, so that a signal or an
 * outcome that came in time does not lose to a timeout that passed while no worker was up.
 */
export function arrearsRead(partition: Partition): Promise<void> {
  const giveUpAt = Date.now() + WAIT_MAX_MS
  const read = async () => {
    if (partition.timers.agenda.first(partition.host.services.clock.now())) await signalsRead(partition, giveUpAt)
    await partition.inbox.caughtUp()
  }
  return within(WAIT_MAX_MS, read())
}

/** Any worker may be the one that reads them, so this goes by the group's offsets. */
async function signalsRead({ host: { log, queue }, signal }: Partition, giveUpAt: number): Promise<void> {
  const topic = queue.topics.signals
  const partitions = (await log.describeTopic(topic))?.partitions ?? 0
  const bounds = await Promise.all(
    Array.from({ length: partitions }, (_, partition) => log.bounds({ topic, partition })),
  )
  for (; Date.now() < giveUpAt && !signal.aborted; await pause(POLL_MS, signal)) {
    const committed = await log.committedOffsets(queue.signalsGroup, topic)
    const offsetOf = (partition: number) => committed.find((each) => each.partition === partition)?.offset ?? 0
    if (bounds.every(({ start, end }, partition) => Math.max(start, offsetOf(partition)) >= end)) return
  }
}
