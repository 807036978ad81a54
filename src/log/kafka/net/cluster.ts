import type { KafkaConfig } from 'kafkajs'
import { PATIENCE_MS, type Place } from '../../log.js'
import { asFault, closedFault, Code, explain, Fault, throwUnlessNone, type Intent } from '../protocol/faults.js'
import { findCoordinator, metadata } from '../protocol/metadata.js'
import type { Address, CoordinatorKind, Metadata, TopicMetadata } from '../protocol/metadata.js'
import type { Call } from '../protocol/wire.js'
import { formatAddress, listSeeds } from './addresses.js'
import { Broker } from './broker.js'
import { Dialer } from './dial.js'
import type { Debug } from './kafkajs.js'
import { Patience } from './patience.js'

/** The lane for calls that a broker answers at once. */
export const LOOKUPS = 'lookups'

const RELIST_SEEDS_MS = 2000

interface Routes {
  readonly topicId: string
  learnedAt: number
  readonly partitions: { leader: Broker | undefined; readonly epoch: number }[]
}

/** Knows the brokers, and which one leads what. Its methods try once and throw a `Fault`; `persist` tries again. */
export class Cluster {
  readonly debug: Debug
  readonly #seedSource: KafkaConfig['brokers']
  readonly #dialer: Dialer
  readonly #brokers = new Map<string, Broker>()
  readonly #routes = new Map<string, Routes>()
  readonly #lookups = new Map<string, Promise<TopicMetadata>>()
  readonly #sleepers = new Set<() => void>()
  #seeds: readonly Address[]
  #seedsListedAt = -Infinity
  #advertised: readonly Address[] = []
  /** Whom to ask about the cluster. The first is asked until it fails. */
  #informants: Broker[] = []
  #lastDistrusted: Broker | undefined
  #closed = false

  constructor(config: KafkaConfig, seeds: readonly Address[], debug: Debug) {
    this.#seeds = seeds
    this.debug = debug
    this.#seedSource = config.brokers
    this.#dialer = new Dialer(config, debug)
  }

  get closed(): boolean {
    return this.#closed
  }

  /** Every broker known, as of the last look. */
  get addresses(): Address[] {
    return [...this.#advertised, ...this.#seeds]
  }

  broker(address: Address): Broker {
    const key = formatAddress(address)
    let broker = this.#brokers.get(key)
    if (!broker) {
      this.#brokers.set(key, (broker = new Broker(this.#dialer, address)))
      if (this.#closed) broker.close()
    }
    return broker
  }

  /** Asks the brokers function again, in case the cluster has moved. */
  async relistSeeds(): Promise<void> {
    if (performance.now() - this.#seedsListedAt < RELIST_SEEDS_MS) return
    this.#seedsListedAt = performance.now()
    try {
      this.#seeds = await listSeeds(this.#seedSource)
    } catch (error) {
      this.debug({ error: asFault(error).message }, 'Keeping to the brokers known so far')
    }
  }

  trust(informant: Broker): void {
    this.#informants = [informant]
  }

  async askAny<Reply>(call: Call<Reply>): Promise<Reply> {
    if (this.#closed) throw closedFault()
    const informant = this.#informants[0] ?? this.#lineUpInformants()
    try {
      return await informant.lane(LOOKUPS).ask(call)
    } catch (error) {
      if (asFault(error).kind === 'unavailable') this.distrust(informant)
      throw error
    }
  }

  /** A broker in trouble may be cut off from the others, and then what it says of the cluster is out of date. */
  distrust(broker: Broker): void {
    if (this.#informants[0] !== broker) return
    this.#informants.shift()
    this.#lastDistrusted = broker
  }

  #lineUpInformants(): Broker {
    void this.relistSeeds()
    const brokers = [...new Set(this.addresses.map((address) => this.broker(address)))]
    this.#informants = brokers.sort((a, b) => Number(a === this.#lastDistrusted) - Number(b === this.#lastDistrusted))
    return this.#informants[0]!
  }

  /** Asks afresh. A topic's own error is left in its `code`. */
  async survey(topics: readonly string[]): Promise<Metadata> {
    const found = await this.askAny(metadata(topics))
    if (found.brokers.size > 0) this.#advertised = [...found.brokers.values()]
    for (const topic of found.topics) this.#learn(topic, found.brokers)
    return found
  }

  #learn({ code, name, id, partitions }: TopicMetadata, brokers: Metadata['brokers']): void {
    if (code !== Code.NONE) return void this.#routes.delete(name)
    const known = this.#routes.get(name)
    const routes = known?.topicId === id ? known : { topicId: id, learnedAt: 0, partitions: [] }
    routes.learnedAt = performance.now()
    let isOutdated = false
    for (const { partition, leaderId, leaderEpoch } of partitions) {
      // A deposed leader would call offsets that its successor gave out "out of range".
      if (leaderEpoch >= 0 && leaderEpoch < (routes.partitions[partition]?.epoch ?? 0)) {
        isOutdated = true
        continue
      }
      const address = brokers.get(leaderId)
      routes.partitions[partition] = { leader: address && this.broker(address), epoch: leaderEpoch }
    }
    this.#routes.set(name, routes)
    if (isOutdated && this.#informants[0]) this.distrust(this.#informants[0])
  }

  knownLeader({ topic, partition }: Place): Broker | undefined {
    return this.#routes.get(topic)?.partitions[partition]?.leader
  }

  hadLeaderWithin(place: Place, ms: number): boolean {
    return this.knownLeader(place) !== undefined && performance.now() - this.#routes.get(place.topic)!.learnedAt < ms
  }

  /** Asks afresh, sharing the question with others about the same topic. */
  async locate(place: Place): Promise<{ leader: Broker; topicId: string }> {
    const { topic, partition } = place
    let lookup = this.#lookups.get(topic)
    if (!lookup) {
      lookup = this.survey([topic])
        .then(({ topics }) => topics[0]!)
        .finally(() => this.#lookups.delete(topic))
      this.#lookups.set(topic, lookup)
    }
    const { code, id, partitions } = await lookup
    throwUnlessNone(code, '', topic)
    const leader = this.knownLeader(place)
    if (leader) return { leader, topicId: id }
    const exists = partitions.some((entry) => entry.partition === partition)
    throw new Fault(exists ? Code.LEADER_NOT_AVAILABLE : Code.UNKNOWN_TOPIC_OR_PARTITION, '', { topic })
  }

  /** Makes the next call for `place` look its leader up, if `fault` casts doubt on it. Gives the fault to act on. */
  blame(leader: Broker, place: Place, fault: Fault): Fault {
    if (fault.kind !== 'unavailable' && fault.kind !== 'missing') return fault
    const route = this.#routes.get(place.topic)?.partitions[place.partition]
    if (route?.leader === leader) route.leader = undefined
    // A broker may just be behind, so it is left to that lookup to say that a topic is missing.
    if (fault.kind === 'missing') return new Fault(Code.LEADER_NOT_AVAILABLE, 'its leader does not know the partition')
    this.distrust(leader)
    return fault
  }

  async withLeader<Result>(place: Place, work: (leader: Broker) => Promise<Result>): Promise<Result> {
    const leader = this.knownLeader(place) ?? (await this.locate(place)).leader
    try {
      return await work(leader)
    } catch (error) {
      throw this.blame(leader, place, asFault(error))
    }
  }

  async findCoordinator(kind: CoordinatorKind, key: string): Promise<Broker> {
    return this.broker(await this.askAny(findCoordinator(kind, key)))
  }

  /** Tries until the outcome is final or `deadline` has passed, and then rejects with a `LogError`. */
  async persist<Result>(
    intent: Intent,
    attempt: () => Promise<Result>,
    deadline = performance.now() + PATIENCE_MS,
  ): Promise<Result> {
    const patience = new Patience(deadline)
    for (;;) {
      try {
        return await attempt()
      } catch (error) {
        const fault = this.#closed ? closedFault() : asFault(error)
        const pauseMs = patience.pauseAfter(fault)
        if (pauseMs === undefined) throw explain(fault, intent)
        if (pauseMs > 1) this.debug({ error: fault.message }, `Trying again to ${intent.action}`)
        await this.pause(pauseMs)
      }
    }
  }

  /** Ends early when the cluster is closed. */
  pause(ms: number): Promise<void> {
    if (this.#closed) return Promise.resolve()
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer)
        this.#sleepers.delete(wake)
        resolve()
      }
      const timer = setTimeout(wake, ms)
      this.#sleepers.add(wake)
    })
  }

  close(): void {
    this.#closed = true
    for (const broker of this.#brokers.values()) broker.close()
    for (const wake of this.#sleepers) wake()
  }
}
