import { AsyncResource } from 'node:async_hooks'
import type { KafkaConfig } from 'kafkajs'
import type { Logger } from 'pino'
import { LogError, type Member, type Membership } from '../../log.js'
import { formatAddress } from '../net/addresses.js'
import type { Cluster } from '../net/cluster.js'
import { authenticationProvider, kafkajsLogger } from '../net/kafkajs.js'
import { messageOf } from '../protocol/faults.js'
import type { Address } from '../protocol/metadata.js'
import { canUseThread, launchHere, launchOnThread, type RunningKeeper } from './launch.js'
import { asBuffer, inflate, Link } from './link.js'
import type { KeeperSide, MemberSide } from './sides.js'

/** A main thread that has been busy for this long is taken for hung, and its members leave their groups. */
const STALL_MAX_MS = 5 * 60_000

interface Enrolment {
  readonly group: string
  readonly topic: string
  readonly member: Member
  /** Counts shares and evictions. */
  changes: number
}

/** The main thread's end of every membership of one log. The keeper starts with the first of them. */
export class Groups {
  readonly #config: KafkaConfig
  readonly #cluster: Cluster
  readonly #logger: Logger
  readonly #stallMaxMs: number
  readonly #enrolments = new Map<number, Enrolment>()
  readonly #departures = new Set<Promise<void>>()
  // Members are called in the async context that started the keeper, which must not be that of some passing caller.
  readonly #context = new AsyncResource('KafkaGroups')
  #keeper: { running: RunningKeeper; link: Link<KeeperSide> } | undefined
  #threadFailed = false
  #ids = 0
  #closed = false

  constructor(config: KafkaConfig, cluster: Cluster, logger: Logger, stallMaxMs = STALL_MAX_MS) {
    this.#config = config
    this.#cluster = cluster
    this.#logger = logger
    this.#stallMaxMs = stallMaxMs
  }

  join(group: string, topic: string, member: Member): Membership {
    const id = this.#ids++
    const enrolment = { group, topic, member, changes: 0 }
    if (!this.#closed) {
      this.#link.tell('join', id, group, topic)
      this.#enrolments.set(id, enrolment)
    }
    const isIn = () => this.#enrolments.has(id)
    return {
      rejoin: () => {
        // The status goes along in case this thread is busy by the time that the keeper asks for it.
        const status = this.#guarded(id, () => member.status())
        if (isIn()) this.#link.tell('rejoin', id, status)
      },
      confirm: async () => {
        const { changes } = enrolment
        const stands = isIn() && (await this.#link.call('confirm', id).catch(() => false))
        return stands && isIn() && enrolment.changes === changes
      },
      commitOffsets: async (offsets) => {
        if (!isIn())
          throw new LogError('closed', `Could not commit the offsets of group "${group}": the member has left.`)
        if (offsets.length > 0) await this.#link.call('commit', id, offsets)
      },
      leave: () => this.#leave(id),
    }
  }

  async close(): Promise<void> {
    this.#closed = true
    for (const id of this.#enrolments.keys()) void this.#leave(id)
    await Promise.all(this.#departures)
    this.#keeper?.link.break(new LogError('closed', 'The log is closed.'))
    await this.#keeper?.running.stop()
  }

  async #leave(id: number): Promise<void> {
    if (!this.#enrolments.delete(id)) return
    const departure = this.#link.call('leave', id).catch(() => {})
    this.#departures.add(departure)
    await departure
    this.#departures.delete(departure)
  }

  get #link(): Link<KeeperSide> {
    if (!this.#keeper) {
      const running = this.#context.runInAsyncScope(() => this.#launch())
      this.#keeper = { running, link: new Link<KeeperSide>(running.port, this.#memberSide()) }
    }
    return this.#keeper.link
  }

  #launch(): RunningKeeper {
    const seeds = this.#cluster.addresses
    const basics = { seeds, debug: this.#logger.isLevelEnabled('debug'), stallMaxMs: this.#stallMaxMs }
    let reason = 'socketFactory, ssl.secureContext and functions in ssl cannot be used from another thread'
    if (this.#threadFailed) {
      reason = 'the heartbeat thread failed'
    } else if (canUseThread(this.#config)) {
      try {
        return launchOnThread(this.#config, basics, (error) => this.#replaceThread(error))
      } catch (error) {
        reason = `no thread could be started (${messageOf(error)})`
      }
    }
    this.#logger.warn(
      `Group heartbeats run on the main thread, because ${reason}. Blocking it for 10 s causes a rebalance.`,
    )
    return launchHere(this.#config, basics)
  }

  #replaceThread(error: unknown): void {
    this.#logger.error({ err: error }, 'The heartbeat thread failed')
    this.#keeper?.link.break(new LogError('unavailable', 'The heartbeat thread failed.', { cause: error }))
    this.#keeper = undefined
    this.#threadFailed = true
    for (const [id, { group, topic, changes }] of this.#enrolments) {
      this.#link.tell('join', id, group, topic)
      if (changes > 0) this.#evict(id)
    }
  }

  #memberSide(): MemberSide {
    const status = (id: number) => required(this.#guarded(id, ({ member }) => member.status()))
    return {
      status,
      assign: async (id, statuses) => {
        const { member } = required(this.#enrolments.get(id))
        try {
          const shares = await member.assign(statuses.map(asBuffer))
          if (shares.length !== statuses.length)
            throw new Error(`${statuses.length} members got ${shares.length} shares.`)
          return shares.map(({ partitions, data }) => ({ partitions, data }))
        } catch (error) {
          this.#report(id, error)
          throw error
        }
      },
      share: (id, { partitions, data }) => {
        this.#guarded(id, (enrolment) => {
          enrolment.changes++
          enrolment.member.onShare({ partitions, data: asBuffer(data) })
        })
        return status(id)
      },
      evicted: (id) => this.#evict(id),
      failed: (id, error) => this.#report(id, inflate(error)),
      ping() {},
      brokers: async () => {
        await this.#cluster.relistSeeds()
        return this.#cluster.addresses.map(formatAddress)
      },
      authenticate: (login, address) => this.#authenticate(login, address),
      debug: (fields, message) => this.#logger.debug(fields, message),
    }
  }

  #authenticate(login: number, address: Address): Promise<void> {
    const link = this.#link
    return authenticationProvider(this.#config.sasl!)({
      ...address,
      logger: kafkajsLogger(this.#cluster.debug),
      async saslAuthenticate({ request, response }) {
        const reply = asBuffer(await link.call('saslStep', login, await request.encode()))
        return response?.parse(await response.decode(reply))
      },
    }).authenticate()
  }

  #evict(id: number): void {
    this.#guarded(id, (enrolment) => {
      enrolment.changes++
      enrolment.member.onEvicted()
    })
  }

  /** Runs a member's code unless it has left, and gives what that throws to its `onError`. */
  #guarded<Result>(id: number, work: (enrolment: Enrolment) => Result): Result | undefined {
    const enrolment = this.#enrolments.get(id)
    try {
      return enrolment && work(enrolment)
    } catch (error) {
      this.#report(id, error)
      return undefined
    }
  }

  #report(id: number, error: unknown): void {
    try {
      this.#enrolments.get(id)?.member.onError(error)
    } catch (thrown) {
      this.#logger.error({ err: thrown }, "A group member's onError threw")
    }
  }
}

function required<Value>(value: Value | undefined): Value {
  if (value === undefined) throw new Error('The member has left, or its code failed.')
  return value
}
