import type { Call, Event, Failure, Kind, WorkflowCommand } from './events.js'
import { Journal } from './journal.js'

/** An activity on its way: a workflow's step, or the one step of a job. */
export interface Activity {
  readonly kind: 'activity'
  readonly step: number
  readonly call: Event<'started' | 'stepScheduled'>
  /** When it last became ready for an attempt. */
  queuedAt: number
  attempt: Event<'attemptStarted'> | null
  retryAt: number | null
  failures: number
  lastFailure: Failure | null
  /** How often a worker has died while holding it. */
  crashes: number
}

export interface Timer {
  readonly kind: 'timer'
  readonly event: Event<'timerStarted' | 'signalAwaited'>
}

export interface Publish {
  readonly kind: 'publish'
  readonly event: Event<'publishScheduled'>
  readonly seq: number
  refusal: Failure | null
}

export type Pending = Activity | Timer | Publish

export const JOB_STEP = 1

/** One run of a workflow or a job, or a parked record. */
export class Run extends Journal {
  kind: Kind = 'unknown'
  /** What it waits for, by step. */
  readonly pending = new Map<number, Pending>()
  /** The activities that wait for a slot, oldest first. */
  readonly queued: Activity[] = []
  readonly commands: WorkflowCommand[] = []
  runningAttempts = 0
  unsentPublishes = 0
  unreadSignals = 0
  /** The number of the latest attempt of a job. */
  attempt = 1
  /** How many events the workflow's code must go through to be up to date. */
  due = 0
  blocked: Failure | null = null
  closed: Event<'closed'> | null = null

  get started(): Event<'started'> {
    return this.events[0] as Event<'started'>
  }

  get ended(): boolean {
    return this.closed !== null
  }

  get needsTurn(): boolean {
    return this.kind === 'workflow' && !this.closed && (this.seen < this.due || this.blocked !== null)
  }

  activity(step: number): Activity | undefined {
    const pending = this.pending.get(step)
    return pending?.kind === 'activity' ? pending : undefined
  }

  protected fold(event: Event): void {
    switch (event.type) {
      case 'started':
      case 'identified':
        this.kind = event.kind
        this.due = this.events.length
        if (event.kind === 'job') this.#schedule(JOB_STEP, this.started)
        return
      case 'stepScheduled':
      case 'timerStarted':
      case 'signalAwaited':
      case 'signalTaken':
      case 'waitAbandoned':
      case 'publishScheduled':
        return this.#foldCommand(event)
      case 'attemptStarted':
      case 'attemptFailed':
      case 'attemptLost':
      case 'retryDue':
        return this.#foldAttempt(this.activity(event.step)!, event)
      case 'stepCompleted':
      case 'stepFailed':
      case 'timerFired':
      case 'published':
        this.due = this.events.length
        return this.#settle(event.step)
      case 'publishRefused':
        ;(this.pending.get(event.step) as Publish).refusal = event.failure
        return
      case 'signalReceived':
        this.due = this.events.length
        this.unreadSignals++
        return
      case 'blocked':
      case 'unblocked':
        this.blocked = event.type === 'blocked' ? event.failure : null
        return
      case 'closed':
        this.closed = event
        this.blocked = null
        if (this.pending.size > 0) this.pending.clear()
        this.queued.length = this.runningAttempts = this.unsentPublishes = 0
        return
      case 'signalHeld':
      case 'signalsReleased':
        return
    }
  }

  #foldCommand(event: WorkflowCommand): void {
    this.commands.push(event)
    switch (event.type) {
      case 'stepScheduled':
        return this.#schedule(event.step, event)
      case 'timerStarted':
      case 'signalAwaited':
        this.pending.set(event.step, { kind: 'timer', event })
        return
      case 'publishScheduled':
        this.pending.set(event.step, { kind: 'publish', event, seq: this.events.length, refusal: null })
        this.unsentPublishes++
        return
      case 'signalTaken':
        this.unreadSignals--
        if (event.wait !== null) this.#settle(event.wait)
        return
      case 'waitAbandoned':
        return this.#settle(event.wait)
    }
  }

  #foldAttempt(activity: Activity, event: Event<'attemptStarted' | 'attemptFailed' | 'attemptLost' | 'retryDue'>) {
    this.#leaveState(activity)
    if (event.type === 'attemptStarted') {
      activity.attempt = event
      this.runningAttempts++
      if (this.kind === 'job') this.attempt = activity.failures + 1
    } else if (event.type === 'attemptFailed') {
      activity.retryAt = event.retryAt
      activity.failures++
      activity.lastFailure = event.failure
    } else {
      if (event.type === 'attemptLost' && event.crashed) activity.crashes++
      activity.queuedAt = event.at
      this.queued.push(activity)
    }
  }

  #schedule(step: number, call: Call & Activity['call']): void {
    const activity: Activity = {
      kind: 'activity',
      step,
      call,
      queuedAt: call.at,
      attempt: null,
      retryAt: null,
      failures: 0,
      lastFailure: null,
      crashes: 0,
    }
    this.pending.set(step, activity)
    this.queued.push(activity)
  }

  /** An activity is running, waiting to be retried, or queued. */
  #leaveState(activity: Activity): void {
    if (activity.attempt) this.runningAttempts--
    else if (activity.retryAt !== null) activity.retryAt = null
    else if (this.queued[0] === activity) this.queued.shift()
    else this.queued.splice(this.queued.indexOf(activity), 1)
    activity.attempt = null
  }

  #settle(step: number): void {
    const pending = this.pending.get(step)
    if (pending?.kind === 'activity') this.#leaveState(pending)
    if (pending?.kind === 'publish') this.unsentPublishes--
    this.pending.delete(step)
  }
}
