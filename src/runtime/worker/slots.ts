import { Attempt, type AttemptPlan } from '../../activity/attempt.js'
import { isSuspect } from '../../core/attempts.js'
import type { AttemptOutcome, AttemptReport, Command } from '../../core/commands.js'
import { type Event } from '../../core/events.js'
import { failure, type Failure } from '../../core/values.js'
import type { Commit } from '../partition/committer.js'
import type { Partition } from '../partition/partition.js'
import { within } from '../pump.js'
import { InboxWriter } from '../queue/inbox-writer.js'
import { Aborts } from './aborts.js'
import type { Host } from './host.js'

// How long an attempt has to stop once it has been aborted for a shutdown.
const STOPPING_MS = 1000
// A turn of the event loop stays short even when most of a backlog cannot run here.
const FILL_MS = 10

/** A slot in use. */
export interface Lease {
  readonly number: number
  readonly partition: number
  readonly attempt: Attempt
  readonly takenAt: number
}

/** A worker's slots for attempts. However an attempt ends, whoever then owns its partition hears of it. */
export class Slots {
  readonly #host: Host
  readonly #leases = new Map<number, Lease>()
  /** Partitions that may have a backlog, served in turn, each for all the free slots: a commit costs the same for one attempt as for a hundred. */
  readonly #offers = new Set<Partition>()
  /** Those that have outlived their partition here. */
  readonly #orphans = new Set<Lease>()
  readonly #aborts: Aborts
  readonly #reports: InboxWriter
  readonly #lifetime = new AbortController()
  #lastNumber = 0
  #suspect: Lease | undefined
  #isOpen = true
  #onEmpty: (() => void) | undefined

  constructor(host: Host) {
    this.#host = host
    this.#aborts = new Aborts(host, ({ lease, reason, awaitsStop }) => {
      const attempt = this.#leases.get(lease)?.attempt
      // One that has not started need never run.
      return awaitsStop && attempt?.hasStarted ? attempt.abort(reason) : attempt?.giveBack(reason)
    })
    const header = { sender: `worker/${host.worker}`, client: null }
    const onError = (err: unknown) =>
      host.services.logger.warn({ err }, 'An outcome could not be reported; trying again')
    this.#reports = new InboxWriter(host.log, host.queue, {
      header: () => header,
      retry: { signal: this.#lifetime.signal, onError },
    })
  }

  get inUse(): number {
    return this.#leases.size
  }

  get leases(): Iterable<Lease> {
    return this.#leases.values()
  }

  get hasSuspect(): boolean {
    return this.#suspect !== undefined
  }

  offer(partition: Partition): void {
    this.#offers.add(partition)
    this.#host.wake()
  }

  fill(): void {
    const until = performance.now() + FILL_MS
    const hasRoom = () => this.#isOpen && this.#leases.size < this.#host.concurrency
    for (const partition of this.#offers) {
      if (!hasRoom()) return
      while (hasRoom() && partition.isTakingInput && !partition.backlog.isEmpty) {
        if (performance.now() > until) return this.#host.wake()
        partition.guard(() => partition.backlog.startNext())
      }
      this.#offers.delete(partition)
      if (!hasRoom()) this.#offers.add(partition)
    }
  }

  /** The attempt must not start until the commit that records it is acknowledged. */
  take(partition: number, plan: AttemptPlan): Lease {
    const attempt = new Attempt(plan, this.#host.services, (state, outcome, details) =>
      this.#onReport(lease, state, outcome, details),
    )
    const lease: Lease = { number: ++this.#lastNumber, partition, attempt, takenAt: this.#host.services.clock.now() }
    this.#leases.set(lease.number, lease)
    if (isSuspect(plan.activity)) this.#suspect = lease
    return lease
  }

  /** With `awaitsStop`, the owner still wants to hear how the attempt ends. */
  abort({ holder, lease }: Event<'attemptStarted'>, reason: Failure, awaitsStop: boolean): void {
    this.#aborts.send(holder, { lease, reason, awaitsStop })
  }

  /** History may or may not have `unacknowledged`, so the next owner is told what became of each attempt in them. */
  onPartitionEnded(partition: Partition, unacknowledged: readonly Commit[]): void {
    for (const { attempts, endings } of unacknowledged) {
      for (const command of endings) this.#report(command)
      for (const { attempt } of attempts) attempt.giveBack()
    }
    for (const lease of this.#leases.values()) {
      if (lease.partition !== partition.number) continue
      lease.attempt.keepOwnDeadline(lease.takenAt)
      this.#orphans.add(lease)
      this.#aborts.listen()
    }
  }

  /** Starts no more attempts. Those still running at `deadline` are aborted and given back. */
  async drain(deadline: number): Promise<void> {
    this.#isOpen = false
    const empty = new Promise<void>((resolve) => (this.#leases.size === 0 ? resolve() : (this.#onEmpty = resolve)))
    await within(deadline - Date.now(), empty)
    const reason = failure(
      'CancelledError',
      'The worker is shutting down. This attempt will be run again, and is not counted.',
    )
    for (const { attempt } of this.#leases.values()) attempt.shutDown(reason)
    await within(STOPPING_MS, empty)
    for (const { attempt } of this.#leases.values()) attempt.giveBack()
  }

  /** Waits up to `ms` for the outcomes that are on their way through an inbox. */
  async close(ms: number): Promise<void> {
    await within(ms, this.#reports.idle())
    this.#lifetime.abort()
  }

  #onReport(lease: Lease, state: AttemptReport['state'], outcome: AttemptOutcome | null, details: Buffer | null): void {
    const { worker: holder, partitions } = this.#host
    const { id, activity } = lease.attempt.plan
    const body = {
      type: 'attemptReport',
      step: activity.step,
      holder,
      lease: lease.number,
      state,
      outcome,
      details,
    } as const
    const command = { position: lease.number, id, forwardTo: null, replyTo: null, body }
    const owner = partitions.get(lease.partition)
    if (owner?.isTakingInput) owner.report(command)
    else this.#report(command)
    if (state === 'running') return
    this.#leases.delete(lease.number)
    if (this.#orphans.delete(lease) && this.#orphans.size === 0) this.#aborts.stopListening()
    if (this.#suspect === lease) {
      this.#suspect = undefined
      for (const partition of partitions.values()) partition.guard(() => partition.backlog.admitSuspects())
    }
    if (this.#leases.size === 0) this.#onEmpty?.()
    this.#host.wake()
  }

  #report(command: Command): void {
    // It fails only once this worker has stopped, and leaving the group then voids the attempt.
    this.#reports.send(command, { onSent() {}, onFailed() {} })
  }
}
