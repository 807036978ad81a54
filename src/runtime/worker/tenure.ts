import { ConfigError } from '../../core/errors.js'
import { LogError, type Membership } from '../../log/log.js'
import { ClosedRuns } from '../history/closed-runs.js'
import { Replica } from '../history/replica.js'
import { Partition } from '../partition/partition.js'
import { backoffMs, pause, within } from '../pump.js'
import type { Host } from './host.js'

const DRAIN_MS = 3000
const WARM_POLL_MS = 500
const ROUND_POLL_MS = 100
// A partition that has lasted this long has not failed for the same reason as the last.
const HEALTHY_AFTER_MS = 30_000

export type Duty = 'none' | 'warm' | 'serve'

/** A worker's dealings with one partition: reading up on it, serving it, and taking it again after a failure. */
export class Tenure {
  duty: Duty = 'none'
  isWarm = false
  /** Why it is not being served, if it should be. */
  problem: Error | undefined
  readonly #host: Host
  readonly #number: number
  readonly #membership: Membership
  #change = new AbortController()
  #running: Promise<void> | undefined
  #failures = 0

  constructor(host: Host, number: number, membership: Membership) {
    this.#host = host
    this.#number = number
    this.#membership = membership
  }

  assign(duty: Duty): void {
    if (duty === this.duty) return
    this.duty = duty
    this.#change.abort()
    this.#change = new AbortController()
    if (duty !== 'none') this.#running ??= this.#run()
  }

  async released(): Promise<void> {
    await this.#running
  }

  async #run(): Promise<void> {
    do {
      let replica: Replica | undefined
      let failure: unknown
      try {
        replica = await Replica.open(this.#host, this.#number)
        failure = await this.#hold(replica)
      } catch (error) {
        failure = error
      }
      this.isWarm = false
      await this.#close(replica, failure)
      if (failure === undefined) this.problem = undefined
      else await this.#recover(failure)
    } while (this.duty !== 'none')
    this.#running = undefined
  }

  /** Resolves when the cache has to be closed, to the reason if that is a failure. */
  async #hold(replica: Replica): Promise<unknown> {
    const closed = new ClosedRuns(this.#host, this.#number, replica.cache)
    while (this.duty !== 'none') {
      const { signal } = this.#change
      try {
        await replica.catchUp(signal)
        if (this.duty === 'warm') await this.#stayWarm(closed, signal)
        // Whoever claims last wins, even a deposed owner, so the group is asked first.
        else if ((await this.#membership.confirm()) && !signal.aborted)
          return await this.#serve(replica, closed, signal)
        else await pause(ROUND_POLL_MS, signal)
      } catch (error) {
        if (error !== signal.reason) throw error
      }
    }
    return undefined
  }

  async #stayWarm(closed: ClosedRuns, signal: AbortSignal): Promise<void> {
    await closed.catchUp(signal)
    this.problem = undefined
    if (!this.isWarm) {
      this.isWarm = true
      this.#membership.rejoin()
    }
    await pause(WARM_POLL_MS, signal)
  }

  async #serve(replica: Replica, closed: ClosedRuns, signal: AbortSignal): Promise<unknown> {
    const host = this.#host
    const claim = await replica.claim(signal)
    signal.throwIfAborted()
    const partition = new Partition(host, this.#number, replica.cache, closed, claim)
    const servingSince = Date.now()
    const handOver = () => void within(DRAIN_MS, partition.drain()).then(() => partition.end())
    signal.addEventListener('abort', handOver)
    host.partitions.set(this.#number, partition)
    this.problem = undefined
    partition.guard(() => partition.start(this.isWarm))
    partition.logger.debug({ claim: claim.offset }, 'Serving')
    void host.replies.announceOwner(this.#number)
    const reason = await partition.ended
    signal.removeEventListener('abort', handOver)
    host.partitions.delete(this.#number)
    const wasWorking = reason instanceof LogError && reason.kind !== 'refused' && partition.committer.hasCommitted
    if (wasWorking || Date.now() - servingSince > HEALTHY_AFTER_MS) this.#failures = 0
    // The next owner does not wait for this one to finish.
    return signal.aborted && reason instanceof LogError ? undefined : reason
  }

  /** What the cache has been given was acknowledged, so it is worth keeping unless it may itself be the trouble. */
  async #close(replica: Replica | undefined, failure: unknown): Promise<void> {
    let isSound = failure === undefined || failure instanceof LogError || failure instanceof ConfigError
    try {
      if (isSound) await replica?.cache.flushAll()
      if (isSound) replica?.cache.vouch()
    } catch {
      isSound = false
    }
    try {
      await replica?.cache.close()
      if (!isSound) Replica.erase(this.#host, this.#number)
    } catch (error) {
      this.#host.services.logger.warn({ partition: this.#number, err: error }, 'The cache could not be closed')
    }
  }

  async #recover(failure: unknown): Promise<void> {
    const { logger } = this.#host.services
    if (failure instanceof LogError && failure.kind === 'fenced') {
      logger.info({ partition: this.#number }, 'Another worker has claimed this partition')
    } else if (this.duty !== 'none') {
      this.problem = failure as Error
      logger.error({ partition: this.#number, err: failure }, 'The partition has stopped; it will be taken again')
    }
    if (this.duty !== 'none' && this.#failures++ > 0) await pause(backoffMs(this.#failures - 1), this.#change.signal)
  }
}
