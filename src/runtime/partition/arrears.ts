import { pause } from '../pump.js'
import type { Feed } from '../worker/host.js'
import type { Partition } from './partition.js'

// Longer than a group takes to drop a dead member.
const STALL_MAX_MS = 15_000
const POLL_MS = 50
// Deadlines further off than this are not worth asking other groups about.
const HORIZON_MS = 60_000

/**
 * Resolves once what was sent before the take-over has been decided on, or has stopped coming. Deadlines wait for this,
 * so that a signal or an outcome that came in time does not lose to a timeout that passed while no worker was up.
 */
export async function arrearsRead(partition: Partition, isHandOver: boolean): Promise<void> {
  const { queue, signalFeeds, services } = partition.host
  if (!isHandOver && partition.timers.agenda.first(services.clock.now() + HORIZON_MS)) {
    await Promise.all(signalFeeds.map((feed) => groupCaughtUp(partition, feed)))
    // A receiver's signals pass through another owner, whose offset counts them only once it has forwarded them.
    if (signalFeeds.some(({ isForwarded }) => isForwarded)) {
      await groupCaughtUp(partition, { group: queue.workersGroup, topic: queue.topics.inbox })
    }
  }
  await partition.inbox.caughtUp()
}

/** Any worker may be the one that reads them, so this goes by the group's offsets. */
async function groupCaughtUp(partition: Partition, { group, topic }: Omit<Feed, 'isForwarded'>): Promise<void> {
  const { log } = partition.host
  const count = (await log.describeTopic(topic))?.partitions ?? 0
  const bounds = await Promise.all(Array.from({ length: count }, (_, each) => log.bounds({ topic, partition: each })))
  for (let least = Infinity, movedAt = Date.now(); Date.now() - movedAt < STALL_MAX_MS && !partition.hasEnded;) {
    const committed = new Map((await log.committedOffsets(group, topic)).map((each) => [each.partition, each.offset]))
    const lag = bounds.reduce(
      (sum, { start, end }, each) => sum + Math.max(end - Math.max(start, committed.get(each) ?? 0), 0),
      0,
    )
    if (lag === 0) return
    if (lag < least) [least, movedAt] = [lag, Date.now()]
    await pause(POLL_MS, partition.signal)
  }
}
