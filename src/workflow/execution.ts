import type { Logger } from 'pino'
import { Attempt, type ActivityFunction, type Services } from '../activity/attempt.js'
import { loggable, userCode } from '../activity/user-code.js'
import { toError, toFailure } from '../codec/failure.js'
import { TerminalError } from '../core/errors.js'
import { failure, type Event, type Failure, type WorkflowCommand } from '../core/events.js'
import type { Run } from '../core/run.js'
import type { Turn } from '../core/turns.js'
import { Context } from './context.js'
import type { WorkflowContext } from './definition.js'
import { replaySafeLogger } from './logger.js'
import { isSameCommand, mismatch, NOT_DURABLE } from './mismatch.js'
import { seededRandom } from './random.js'
import { Signals } from './receive.js'
import type { Refusal } from './refusal.js'
import { activeRun, outsideWindow, requestTurn, type Windowed } from './windows.js'

export type WorkflowFunction = (ctx: WorkflowContext, input: never) => unknown

export interface Waiter {
  resolve(value: unknown): void
  reject(error: unknown): void
}

/** Errors that came from a step. A `TypeError` among them is no bug of the workflow's own. */
const stepErrors = new WeakSet<object>()

/** A workflow function in progress, fed its run's events one at a time. It can be dropped and rebuilt from them. */
export class Execution implements Windowed {
  now = 0
  /** The closures of `ctx.step` that are still to be run. */
  closures: Map<number, ActivityFunction> | undefined
  /** The publishes that could not be recorded. */
  refusals: Refusal[] | undefined
  isInTurn = false

  readonly #code: WorkflowFunction
  readonly #onTurn: (turn: Turn) => void
  readonly #waiters = new Map<number, Waiter>()
  #signals: Signals | undefined
  #random: (() => number) | undefined
  #log: Logger | undefined
  /** How many events it has been through, and how many commands it has issued. */
  #seq = 0
  #issued = 0
  #newCommands: WorkflowCommand[] = []
  #unsentPublishes = 0
  #end: { result: Buffer | null; failure: Failure | null } | null = null
  #fault: Failure | null = null
  #isDropped = false

  constructor(
    readonly id: string,
    readonly run: Run,
    readonly services: Services,
    code: WorkflowFunction,
    onTurn: (turn: Turn) => void,
  ) {
    this.#code = code
    this.#onTurn = onTurn
  }

  get signals(): Signals {
    return (this.#signals ??= new Signals())
  }

  get nextStep(): number {
    return this.#issued + 1
  }

  get log(): Logger {
    const { runId, name } = this.run.started
    return (this.#log ??= replaySafeLogger(
      this.services.logger.child({ id: this.id, runId, workflow: name }),
      () => activeRun() === this && this.#seq <= this.run.seen,
    ))
  }

  /** Goes through the events that it has not had yet, and then reports. */
  advance(): void {
    if (this.isInTurn) return
    this.isInTurn = true
    requestTurn(this)
  }

  /** Its promises are left pending for good: a rejection would run `finally` blocks. */
  drop(): void {
    this.#isDropped = true
  }

  random(): number {
    return (this.#random ??= seededRandom(`${this.run.started.runId}/${this.#seq}`))()
  }

  /** Whether a call on `ctx` counts. If not, it must never settle. */
  mayAct(): boolean {
    const isActive = activeRun() === this
    if (!isActive && userCode.getStore() instanceof Attempt) {
      throw new TerminalError("A step cannot use its workflow's ctx. Return to the workflow, and make the call there.")
    }
    if (this.#isDropped || this.#end || this.#fault) return false
    if (isActive) return true
    this.#fault = failure('ReplayError', NOT_DURABLE)
    outsideWindow(() => this.advance())
    return false
  }

  issue(command: WorkflowCommand): void {
    const recorded = this.run.commands[this.#issued++]
    if (command.type === 'publishScheduled') this.#unsentPublishes++
    if (!recorded) this.#newCommands.push(command)
    else if (!isSameCommand(recorded, command)) this.#fault ??= mismatch(this.id, recorded, command)
  }

  waitFor(step: number, waiter: Waiter): void {
    this.#waiters.set(step, waiter)
  }

  stopWaitingFor(step: number): void {
    this.#waiters.delete(step)
  }

  deliver(): boolean {
    const { events } = this.run
    while (this.#seq < events.length && !this.#fault && !this.#isDropped) {
      const event = events[this.#seq++]!
      this.now = event.at
      this.#random = undefined
      try {
        if (this.#handOver(event)) return true
      } catch (error) {
        this.#fault = toFailure(error, this.services.payloads)
      }
    }
    return false
  }

  endTurn(): void {
    this.isInTurn = false
    if (this.#isDropped) return
    if (!this.#end && this.#waiters.size === 0) this.#fault ??= failure('ReplayError', NOT_DURABLE)
    if (this.#fault) return this.#onTurn({ blocked: this.#fault })
    const commands = this.#newCommands
    this.#newCommands = []
    this.#onTurn({ blocked: null, commands, end: this.#unsentPublishes === 0 ? this.#end : null })
  }

  onUnhandledRejection(reason: unknown): void {
    if (this.#isDropped) return
    const err = loggable(reason, this.services.payloads)
    this.log.warn({ err }, 'A promise of this workflow was rejected before anything awaited it')
  }

  /** Gives `true` if code has been woken. */
  #handOver(event: Event): boolean {
    switch (event.type) {
      case 'started':
        userCode.run(this, () => this.#begin(event.input))
        return true
      case 'stepScheduled':
      case 'timerStarted':
      case 'signalAwaited':
      case 'signalTaken':
      case 'waitAbandoned':
      case 'publishScheduled':
        if (event.step > this.#issued) this.#fault = mismatch(this.id, event, undefined)
        return false
      case 'stepCompleted':
      case 'stepFailed':
      case 'timerFired':
      case 'published':
        return this.#settle(event)
      case 'signalReceived':
        return this.#receive(event)
      default:
        return false
    }
  }

  #begin(input: Buffer): void {
    const value = this.services.payloads.decode(input) as never
    let returned: Promise<unknown>
    try {
      returned = Promise.resolve(this.#code(new Context(this), value))
    } catch (error) {
      returned = Promise.reject(error)
    }
    returned.then(
      (result) => this.#return(result),
      (error: unknown) => this.#throw(error),
    )
  }

  #settle(event: Event<'stepCompleted' | 'stepFailed' | 'timerFired' | 'published'>): boolean {
    if (event.type === 'published') this.#unsentPublishes--
    const waiter = this.#waiters.get(event.step)
    if (!waiter || this.#end) return false
    this.#waiters.delete(event.step)
    this.closures?.delete(event.step)
    const { payloads } = this.services
    if (event.type === 'stepCompleted') {
      waiter.resolve(payloads.decode(event.result))
    } else if (event.type === 'stepFailed') {
      const error = toError(event.failure, payloads)
      stepErrors.add(error)
      waiter.reject(error)
    } else {
      userCode.run(this, () => waiter.resolve(undefined))
    }
    return true
  }

  #receive({ name, value }: Event<'signalReceived'>): boolean {
    if (this.#end) return false
    const { values, receives } = this.signals.line(name)
    const [receive] = receives
    if (receive) userCode.run(this, () => receive.take(value))
    else values.push(value)
    return receive !== undefined
  }

  #return(value: unknown): void {
    if (!this.mayAct()) return
    // A publish need not be awaited, so completing would claim that its record went out.
    const ignored = this.refusals?.find((refusal) => !refusal.isAwaited)
    if (ignored) return this.#throw(ignored.error)
    try {
      this.#end = {
        result: this.services.payloads.encode(value, `The result of "${this.run.started.name}"`),
        failure: null,
      }
    } catch (error) {
      this.#throw(error)
    }
  }

  #throw(error: unknown): void {
    if (!this.mayAct()) return
    const thrown = toFailure(error, this.services.payloads)
    const isBug = (error instanceof TypeError || error instanceof ReferenceError) && !stepErrors.has(error)
    if (isBug) this.#fault = thrown
    else this.#end = { result: null, failure: thrown }
  }
}
