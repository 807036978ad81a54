import type { Logger } from 'pino'
import { v5 as uuidV5 } from 'uuid'
import { toError, toFailure } from '../codec/failure.js'
import type { PayloadCodec } from '../codec/payload.js'
import { timeoutFailure } from '../core/attempts.js'
import type { AttemptOutcome, QueueAddress } from '../core/commands.js'
import { LimitError, RetryAfterError, TerminalError } from '../core/errors.js'
import type { Failure } from '../core/events.js'
import type { Policy } from '../core/policy.js'
import type { Activity } from '../core/run.js'
import type { ActivityContext } from './definition.js'
import { loggable, userCode, type UserCode } from './user-code.js'

// Stored keys depend on this value and on the order of their parts.
const KEY_NAMESPACE = '6f647261-6465-4b21-8000-6b6579732f31'
export const TIMER_MAX_MS = 2 ** 31 - 1

export type ActivityFunction = (ctx: ActivityContext, input: never) => unknown

/** What user code needs from its worker. */
export interface Services {
  readonly address: QueueAddress
  readonly payloads: PayloadCodec
  readonly maxPayload: number
  readonly logger: Logger
  /** Whether this very definition is registered here. */
  isRegistered(definition: object): boolean
}

export interface AttemptPlan {
  readonly id: string
  readonly runId: string
  readonly activity: Activity
  readonly policy: Policy
  readonly run: ActivityFunction
}

/** The outcome of an attempt that is given back unspent. */
export const GIVEN_BACK: AttemptOutcome = { result: null, failure: null, terminal: false, retryAt: null }

/** One execution of an activity's code. It ends once, whatever that code does afterwards. */
export class Attempt implements UserCode {
  readonly number: number
  #onEnd: ((outcome: AttemptOutcome) => void) | undefined
  #controller: AbortController | undefined
  #heartbeat: NodeJS.Timeout | undefined
  #deadline: NodeJS.Timeout | undefined
  #isShuttingDown = false
  #log: Logger | undefined

  constructor(
    readonly plan: AttemptPlan,
    readonly services: Services,
    onEnd: (outcome: AttemptOutcome) => void,
  ) {
    this.number = plan.activity.failures + 1
    this.#onEnd = onEnd
  }

  get log(): Logger {
    const { id, runId, activity } = this.plan
    return (this.#log ??= this.services.logger.child({ id, runId, activity: activity.call.name, attempt: this.number }))
  }

  get abortSignal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal
  }

  start(): void {
    if (!this.#onEnd) return
    const { run, activity, policy } = this.plan
    if (policy.heartbeat <= TIMER_MAX_MS) this.#heartbeat = this.#timeOutIn(policy.heartbeat, 'heartbeat')
    try {
      const { input: bytes } = activity.call
      const input = (bytes.length > 0 ? this.services.payloads.decode(bytes) : undefined) as never
      const returned = userCode.run(this, run, new Context(this), input)
      if (typeof (returned as PromiseLike<unknown> | undefined)?.then !== 'function') return this.#complete(returned)
      userCode
        .run(this, () => Promise.resolve(returned))
        .then(
          (value) => this.#complete(value),
          (error: unknown) => this.#fail(error),
        )
    } catch (error) {
      this.#fail(error)
    }
  }

  beat(): void {
    if (this.#onEnd) this.#heartbeat?.refresh()
  }

  /** The owner times attempts out, but can abort only its own: one that outlives a hand-over watches the clock. */
  keepOwnDeadline(startedAt: number): void {
    const left = startedAt + this.plan.policy.startToClose - Date.now()
    if (left <= TIMER_MAX_MS) this.#deadline ??= this.#timeOutIn(Math.max(left, 0), 'startToClose')
  }

  /** Tells the code to stop. From now on a failure gives the attempt back. */
  shutDown(reason: Failure): void {
    this.#isShuttingDown = true
    this.#abort(reason)
  }

  /** Ends the attempt without waiting for its code, which may never return. */
  end(outcome: AttemptOutcome, abortReason?: Failure): void {
    const onEnd = this.#onEnd
    if (!onEnd) return
    this.#onEnd = undefined
    clearTimeout(this.#heartbeat)
    clearTimeout(this.#deadline)
    if (abortReason) this.#abort(abortReason)
    onEnd(outcome)
  }

  onUnhandledRejection(reason: unknown): void {
    const err = loggable(reason, this.services.payloads)
    this.log.error({ err }, 'A promise made by this activity was rejected, and nothing awaits it')
  }

  #abort(reason: Failure): void {
    const controller = (this.#controller ??= new AbortController())
    userCode.run(this, () => controller.abort(toError(reason, this.services.payloads)))
  }

  #timeOutIn(delayMs: number, kind: 'heartbeat' | 'startToClose'): NodeJS.Timeout {
    return setTimeout(() => {
      const failure = timeoutFailure(this.plan.activity.call.name, kind, this.plan.policy[kind])
      this.end({ ...GIVEN_BACK, failure }, failure)
    }, delayMs)
  }

  #complete(value: unknown): void {
    if (!this.#onEnd) return
    const { payloads } = this.services
    let result: Buffer
    try {
      result = payloads.encode(value, `The result of "${this.plan.activity.call.name}"`)
    } catch (error) {
      // A retry would repeat the side effect and return the same value.
      return this.end({ ...GIVEN_BACK, failure: toFailure(error, payloads), terminal: true })
    }
    this.end({ result, failure: null, terminal: false, retryAt: null })
  }

  #fail(error: unknown): void {
    if (!this.#onEnd) return
    if (this.#isShuttingDown) return this.end(GIVEN_BACK)
    this.log.warn({ err: loggable(error, this.services.payloads) }, 'An attempt failed')
    // Many error classes never set `name`.
    const isListed = error instanceof Error && this.plan.policy.nonRetryable.includes(error.constructor.name)
    this.end({
      result: null,
      failure: toFailure(error, this.services.payloads),
      terminal: isListed || error instanceof TerminalError || error instanceof LimitError,
      retryAt: error instanceof RetryAfterError ? Math.max(error.retryAt.getTime(), 0) : null,
    })
  }
}

class Context implements ActivityContext {
  readonly id: string
  readonly attempt: number
  readonly #of: Attempt

  constructor(attempt: Attempt) {
    this.id = attempt.plan.id
    this.attempt = attempt.number
    this.#of = attempt
  }

  get abortSignal(): AbortSignal {
    return this.#of.abortSignal
  }

  get log(): Logger {
    return this.#of.log
  }

  get heartbeat(): () => void {
    return () => this.#of.beat()
  }

  get idempotencyKey(): string {
    const { runId, activity } = this.#of.plan
    return uuidV5(JSON.stringify([runId, activity.step]), KEY_NAMESPACE)
  }

  get workflowIdempotencyKey(): string {
    const { domain, queue } = this.#of.services.address
    const { call } = this.#of.plan.activity
    const key = call.type === 'stepScheduled' ? (call.key ?? call.ordinal) : 1
    return uuidV5(JSON.stringify([domain, queue, this.id, call.name, key]), KEY_NAMESPACE)
  }
}
