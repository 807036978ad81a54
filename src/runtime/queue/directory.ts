import { FORMAT_VERSION } from '../../codec/records.js'
import type { QueueAddress } from '../../core/values.js'
import { ConfigError } from '../../core/errors.js'
import { LogError, type Log, type TopicInfo } from '../../log/log.js'
import { Manifest } from './manifest.js'
import {
  checkBatchLimit,
  checkSettings,
  commandBytesFor,
  needsLargerBatches,
  settingsFor,
  type Role,
  type TopicOptions,
} from './settings.js'

const PARTITIONS_DEFAULT = 12
const REPLY_PARTITIONS = 4
const USER_TOPIC_FRESH_MS = 30_000

/** These share one partition count and depend on each other's offsets. */
const ALIGNED = ['inbox', 'history', 'closed', 'sent'] as const
type Aligned = (typeof ALIGNED)[number]

export interface DirectoryOptions extends TopicOptions {
  readonly prefix: string
  /** The domain's default queue. */
  readonly home: QueueAddress
  readonly partitions: number | undefined
  readonly createTopics: boolean
  /** The embedded log has no other tool to create them with. */
  readonly createsUserTopics: boolean
}

interface Layout {
  readonly formatVersion: number
  readonly partitions: number
  readonly topicIds: Readonly<Record<Aligned, string>>
}

export interface Queue extends Layout {
  readonly address: QueueAddress
  /** What the names of its topics, groups and transactional ids start with. */
  readonly name: string
  readonly topics: Readonly<Record<Role, string>>
  readonly workersGroup: string
  readonly replyPartitions: number
  readonly manifest: Manifest
}

/** Finds topics, creating and checking those of a queue when it is first used. */
export class Directory {
  readonly #log: Log
  readonly #options: DirectoryOptions
  readonly #queues = new Map<string, Promise<Queue>>()
  readonly #userTopics = new Map<string, { info: Promise<TopicInfo>; askedAt: number }>()

  constructor(log: Log, options: DirectoryOptions) {
    this.#log = log
    this.#options = options
  }

  /** A queue that this app serves or sends to, which must have the partitions that the app asks for. */
  async queue(address: QueueAddress): Promise<Queue> {
    const queue = await this.destination(address)
    const { partitions: wanted, home, maxPayload } = this.#options
    if (needsLargerBatches(maxPayload)) {
      // A command that only just fits the inbox would never fit history or the closed topic.
      const { history } = queue.topics
      checkBatchLimit(`Topic ${history}`, await this.#log.topicSettings(history), maxPayload)
    }
    if (wanted === undefined || wanted === queue.partitions || address.domain !== home.domain) return queue
    throw new ConfigError(
      `Queue ${queue.name} has ${queue.partitions} partitions, not ${wanted}, and that cannot change. ` +
        'Leave `partitions` out, or use a new queue.',
    )
  }

  /** Any queue, however many partitions its own app gave it. */
  destination(address: QueueAddress): Promise<Queue> {
    const name = `${this.#options.prefix}.${address.domain}.${address.queue}`
    let queue = this.#queues.get(name)
    if (!queue) {
      this.#queues.set(name, (queue = this.#open(name, address)))
      queue.catch(() => this.#queues.delete(name))
    }
    return queue
  }

  /** The largest command that a queue's topics can take. The default `maxPayload` always fits. */
  async commandBytesMax({ topics }: Queue): Promise<number> {
    return needsLargerBatches(this.#options.maxPayload)
      ? commandBytesFor(await this.#log.topicSettings(topics.history))
      : Infinity
  }

  /** Refuses a queue whose topics have been re-created or repartitioned. */
  async checkLayout({ name, topics, partitions, topicIds }: Queue): Promise<void> {
    const remedy = `Restore it, use a new queue, or delete all topics named ${name}.* to start afresh.`
    for (const role of ALIGNED) {
      const info = await this.#log.describeTopic(topics[role])
      const problem = !info
        ? 'is missing'
        : info.id !== topicIds[role]
          ? 'has been deleted and created again'
          : info.partitions !== partitions &&
            `has ${info.partitions} partitions, but its queue was made with ${partitions}`
      if (problem) throw new ConfigError(`Topic ${topics[role]} ${problem}. ${remedy}`)
    }
  }

  async checkSettings({ topics }: Queue): Promise<void> {
    const roles = Object.entries(topics) as [Role, string][]
    const found = await Promise.all(roles.map(([, topic]) => this.#log.topicSettings(topic)))
    for (const [index, [role, topic]] of roles.entries()) checkSettings(topic, role, found[index]!, this.#options)
  }

  /** A topic of the user's, as it was a short while ago. Rejects as `missing`. */
  userTopic(topic: string): Promise<TopicInfo> {
    let known = this.#userTopics.get(topic)
    if (!known || Date.now() - known.askedAt > USER_TOPIC_FRESH_MS) {
      this.#userTopics.set(topic, (known = { info: this.describeUserTopic(topic), askedAt: Date.now() }))
      known.info.catch(() => this.#userTopics.delete(topic))
    }
    return known.info
  }

  /** The same, as it is now. */
  async describeUserTopic(topic: string): Promise<TopicInfo> {
    const info = await this.#log.describeTopic(topic)
    if (info) return info
    if (!this.#options.createsUserTopics || this.signalsAddress(topic)) {
      throw new LogError('missing', `Topic ${topic} does not exist. Create it, for instance with app.createTopic.`, {
        topic,
      })
    }
    await this.#log.createTopics([{ name: topic, partitions: 1, settings: {} }])
    return this.describeUserTopic(topic)
  }

  /** The queue whose `.signals` topic this is, if any. */
  signalsAddress(topic: string): QueueAddress | undefined {
    const { prefix } = this.#options
    const parts = topic.startsWith(prefix) && /^\.([\w-]+)\.([\w-]+)\.signals$/.exec(topic.slice(prefix.length))
    return parts ? { domain: parts[1]!, queue: parts[2]! } : undefined
  }

  async #open(name: string, address: QueueAddress): Promise<Queue> {
    const { prefix, partitions: wanted } = this.#options
    const topics = Object.fromEntries([
      ...[...ALIGNED, 'signals', 'manifest'].map((role) => [role, `${name}.${role}`]),
      ['replies', `${prefix}.${address.domain}.replies`],
    ]) as Queue['topics']
    const [, replies] = await this.#ensure(topics, [
      ['manifest', 1],
      ['replies', REPLY_PARTITIONS],
    ])
    const manifest = new Manifest(this.#log, topics.manifest)
    const layout = await manifest.settle('queue', async (): Promise<Layout> => {
      // The inbox goes first, so that processes that start together agree on the count.
      const [inbox] = await this.#ensure(topics, [['inbox', wanted ?? PARTITIONS_DEFAULT]])
      const { partitions } = inbox!
      const infos = await this.#ensure(
        topics,
        [...ALIGNED, 'signals' as const].map((role) => [role, partitions]),
      )
      const topicIds = Object.fromEntries(ALIGNED.map((role, index) => [role, infos[index]!.id])) as Layout['topicIds']
      return { formatVersion: FORMAT_VERSION, partitions, topicIds }
    })
    if (layout.formatVersion > FORMAT_VERSION) {
      throw new ConfigError(
        `Queue ${name} was made by a later release, in format ${layout.formatVersion}. Upgrade odradek.`,
      )
    }
    const queue = {
      ...layout,
      address,
      name,
      topics,
      workersGroup: `${name}.workers`,
      replyPartitions: replies!.partitions,
      manifest,
    }
    await Promise.all([this.checkLayout(queue), this.#ensure(topics, [['signals', layout.partitions]])])
    return queue
  }

  async #ensure(topics: Queue['topics'], wanted: [Role, partitions: number][]): Promise<TopicInfo[]> {
    const describe = () => Promise.all(wanted.map(([role]) => this.#log.describeTopic(topics[role])))
    const found = await describe()
    const missing = wanted
      .filter((_, index) => !found[index])
      .map(([role, partitions]) => ({ name: topics[role], partitions, settings: settingsFor(role, this.#options) }))
    if (missing.length === 0) return found as TopicInfo[]
    if (!this.#options.createTopics) {
      const names = missing.map((spec) => spec.name).join(', ')
      throw new ConfigError(`Missing topics: ${names}. Create them, or connect once without createTopics: false.`)
    }
    await this.#log.createTopics(missing)
    // A broker may not have heard of them yet, so this looks again.
    return this.#ensure(topics, wanted)
  }
}
