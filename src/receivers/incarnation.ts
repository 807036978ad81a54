import { ConfigError } from '../core/errors.js'
import type { Log, TopicInfo } from '../log/log.js'
import type { Queue } from '../runtime/queue/directory.js'
import type { Route } from './route.js'

/** One life of a source topic, from its creation to its deletion. A re-created topic is a new source. */
export interface Incarnation extends TopicInfo {
  /** By partition. Nothing before these is read, even if the group is rewound. */
  readonly begin: readonly number[]
  /** Ends the ids made from this topic's offsets, which a re-created topic uses again. */
  readonly idSuffix: string
}

/** Settles, the first time a receiver runs, all that its marks depend on, and refuses a change of it. */
export async function incarnationOf(route: Route, info: TopicInfo, queue: Queue, log: Log): Promise<Incarnation> {
  const { name, topic, from, home, isForwarded } = route
  const routing = { topic, home: `${home.domain}.${home.queue}`, isForwarded }
  const first = await queue.manifest.settle(`receiver/${name}`, async () => {
    const begin = Array.from({ length: info.partitions }, async (_, partition) => {
      if (from instanceof Date) return log.offsetAt({ topic, partition }, from.getTime())
      const { start, end } = await log.bounds({ topic, partition })
      return from === 'end' ? end : start
    })
    return { ...routing, topicId: info.id, begin: await Promise.all(begin) }
  })
  const change =
    first.topic !== topic
      ? `read topic ${first.topic}`
      : first.home !== routing.home
        ? `fed queue ${first.home}`
        : first.isForwarded !== isForwarded && `had ${first.isForwarded ? 'one' : 'none'} of id, options and signal`
  if (change) {
    throw new ConfigError(
      `Receiver "${name}" ${change} until now, and changing that could start runs twice. ` +
        'Undo the change, or give the receiver a new name and a `from` that skips what is done.',
    )
  }
  const isFirst = first.topicId === info.id
  return { ...info, begin: isFirst ? first.begin : [], idSuffix: isFirst ? '' : `~${info.id}` }
}
