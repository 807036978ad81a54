import { LogError, type TopicSpec } from '../log.js'
import { getJson, keys, LEGAL_NAME, putJson } from './layout.js'
import type { Snapshot, Transaction } from './platform.js'

const PARTITIONS_MAX = 10_000

/** The settings that are honoured, with Kafka's defaults. Any others are only kept. */
const DEFAULT_SETTINGS = {
  'cleanup.policy': 'delete',
  'retention.ms': '604800000',
  'retention.bytes': '-1',
  'delete.retention.ms': '86400000',
  'max.message.bytes': '1048588',
  'min.cleanable.dirty.ratio': '0.5',
  'min.compaction.lag.ms': '0',
  'segment.ms': '604800000',
}

/** Kafka spares its newest segment, so a follower that keeps up sees every record. This stands in for that. */
const COMPACTION_GRACE_MS = 60_000

interface StoredTopic extends TopicSpec {
  readonly id: string
}

export interface Topic extends StoredTopic {
  readonly compacts: boolean
  readonly deletes: boolean
  readonly retentionMs: number
  readonly retentionBytes: number
  readonly tombstoneRetentionMs: number
  readonly batchBytesMax: number
  readonly dirtyRatio: number
  readonly compactionLagMs: number
}

/** The topics in storage. One never changes once it is there, so each is read only once. */
export class Topics {
  readonly #known = new Map<string, Topic>()

  find(snapshot: Snapshot, name: string): Topic | undefined {
    let topic = this.#known.get(name)
    if (topic) return topic
    const stored = getJson<StoredTopic>(snapshot, keys.topic(name))
    if (!stored) return undefined
    topic = interpret(stored)
    this.#known.set(name, topic)
    return topic
  }

  require(snapshot: Snapshot, name: string): Topic {
    const topic = this.find(snapshot, name)
    if (!topic) throw new LogError('missing', `The topic "${name}" does not exist.`, { topic: name })
    return topic
  }

  all(snapshot: Snapshot): Topic[] {
    return Array.from(snapshot.scan(...keys.allTopics), (bytes) => interpret(JSON.parse(bytes.toString())))
  }

  create(transaction: Transaction, specs: readonly TopicSpec[], newId: () => string): void {
    const topics = specs.map(({ name, partitions, settings }) => ({ id: newId(), name, partitions, settings }))
    topics.forEach(interpret)
    for (const topic of topics) {
      if (!transaction.get(keys.topic(topic.name))) putJson(transaction, keys.topic(topic.name), topic)
    }
  }

  /** For after a failed commit, in which a topic may have been both created and read. */
  forget(): void {
    this.#known.clear()
  }
}

function interpret(stored: StoredTopic): Topic {
  const { name, partitions } = stored
  const settings = { ...DEFAULT_SETTINGS, ...stored.settings }
  const refuse = (problem: string): never => {
    throw new LogError('refused', `The topic "${name}" cannot be created: ${problem}.`, { topic: name })
  }
  const number = (setting: keyof typeof DEFAULT_SETTINGS, least = 0) => {
    const text = settings[setting]
    if (!/^-?\d+(\.\d+)?$/.test(text) || Number(text) < least) {
      refuse(`${setting} must be a number of at least ${least}, not "${text}"`)
    }
    return Number(text)
  }
  const limit = (setting: keyof typeof DEFAULT_SETTINGS) => (number(setting, -1) < 0 ? Infinity : number(setting))

  if (!LEGAL_NAME.test(name)) refuse('a name has 1 to 249 letters, digits, dots, hyphens and underscores')
  if (!Number.isInteger(partitions) || partitions < 1 || partitions > PARTITIONS_MAX) {
    refuse(`it must have 1 to ${PARTITIONS_MAX} partitions, not ${partitions}`)
  }
  const policies = settings['cleanup.policy'].split(',').map((policy) => policy.trim())
  if (policies.some((policy) => policy !== 'compact' && policy !== 'delete')) {
    refuse(`cleanup.policy must be compact, delete or both, not "${settings['cleanup.policy']}"`)
  }
  const deletes = policies.includes('delete')
  return {
    ...stored,
    settings: Object.freeze(settings),
    compacts: policies.includes('compact'),
    deletes,
    retentionMs: deletes ? limit('retention.ms') : Infinity,
    retentionBytes: deletes ? limit('retention.bytes') : Infinity,
    tombstoneRetentionMs: number('delete.retention.ms'),
    batchBytesMax: number('max.message.bytes'),
    dirtyRatio: number('min.cleanable.dirty.ratio'),
    compactionLagMs: Math.max(number('min.compaction.lag.ms'), Math.min(number('segment.ms'), COMPACTION_GRACE_MS)),
  }
}
