import type { Logger } from 'pino'
import type { ActivityFunction } from '../activity/attempt.js'
import type { ActivityContext, ActivityDefinition } from '../activity/definition.js'
import { ACTIVITY_OPTIONS, toPolicyLayer } from '../activity/options.js'
import { toMessage, type OutgoingRecord } from '../codec/message.js'
import type { Duration } from '../core/duration.js'
import { ValidationError } from '../core/errors.js'
import type { PolicyLayer, WorkflowCommand } from '../core/events.js'
import {
  checkDuration,
  checkFunction,
  checkId,
  checkName,
  checkOptions,
  checkTopic,
  invalid,
} from '../core/validate.js'
import { isDefinition, signalName, type CallOptions, type Signal, type WorkflowContext } from './definition.js'
import type { Execution } from './execution.js'
import { Receive } from './receive.js'
import { Refusal } from './refusal.js'

const CALL_OPTIONS = [...ACTIVITY_OPTIONS, 'key']
const NO_INPUT = Buffer.alloc(0)

/** Turns the calls of workflow code into commands. Bad arguments reject that call, and record nothing. */
export class Context implements WorkflowContext {
  readonly id: string
  readonly runId: string
  readonly #execution: Execution
  readonly #callCounts = new Map<string, number>()

  constructor(execution: Execution) {
    this.id = execution.id
    this.runId = execution.run.started.runId
    this.#execution = execution
  }

  get log(): Logger {
    return this.#execution.log
  }

  call(target: ActivityDefinition | string, input?: unknown, options?: CallOptions): Promise<never> {
    return this.#await((step) => {
      const { services } = this.#execution
      const name = typeof target === 'string' ? checkName(target, "An activity's name") : this.#nameOf(target)
      const fallback = typeof target === 'string' || services.isRegistered(target) ? null : target.policy
      return this.#schedule(step, name, services.payloads.encode(input, `The input of "${name}"`), options, fallback)
    })
  }

  step(name: string, run: (ctx: ActivityContext) => unknown, options?: CallOptions): Promise<never> {
    return this.#await((step) => {
      checkFunction(run, 'The second argument of ctx.step')
      const command = this.#schedule(step, checkName(name, "A step's name"), NO_INPUT, options, null)
      ;(this.#execution.closures ??= new Map<number, ActivityFunction>()).set(step, run)
      return command
    })
  }

  sleep(until: Duration | Date): Promise<void> {
    return this.#await((step) => ({ type: 'timerStarted', at: 0, step, until: this.#deadline(until, 'ctx.sleep') }))
  }

  receive(signal: Signal | string, options: { timeout?: Duration } = {}): Promise<never> {
    try {
      checkOptions(options, ['timeout'], 'The options of ctx.receive')
      const until = options.timeout === undefined ? null : this.#deadline(options.timeout, 'timeout')
      return new Receive(this.#execution, signalName(signal), until) as Promise<unknown> as Promise<never>
    } catch (error) {
      return Promise.reject(error)
    }
  }

  publish(topic: string, record: OutgoingRecord): Promise<void> {
    const execution = this.#execution
    try {
      const message = toMessage(record, execution.services.maxPayload, checkTopic(topic, 'The topic'))
      return this.#await((step) => ({ type: 'publishScheduled', at: 0, step, topic, message }))
    } catch (error) {
      if (!execution.mayAct()) return new Promise(() => {})
      const refusal = new Refusal(error)
      ;(execution.refusals ??= []).push(refusal)
      return refusal
    }
  }

  #await(build: (step: number) => WorkflowCommand): Promise<never> {
    return new Promise((resolve, reject) => {
      const execution = this.#execution
      if (!execution.mayAct()) return
      const step = execution.nextStep
      execution.issue(build(step))
      execution.waitFor(step, { resolve, reject })
    })
  }

  #schedule(step: number, name: string, input: Buffer, given: CallOptions | undefined, fallback: PolicyLayer | null) {
    if (given !== undefined) checkOptions(given, CALL_OPTIONS, `The options of "${name}"`)
    const options = given ? toPolicyLayer(given) : null
    const key = given?.key === undefined ? null : checkId(given.key, 'key')
    const ordinal = key === null ? (this.#callCounts.get(name) ?? 0) + 1 : 0
    if (key === null) this.#callCounts.set(name, ordinal)
    const inline = input === NO_INPUT
    return { type: 'stepScheduled', at: 0, step, name, inline, input, ordinal, key, options, fallback } as const
  }

  #nameOf(target: unknown): string {
    if (!isDefinition(target) || target.kind !== 'activity') {
      throw invalid('The first argument of ctx.call', 'an activity or its name', target)
    }
    const { domain, queue } = this.#execution.services.address
    if ((target.queue ?? queue) === queue && (target.domain ?? domain) === domain) return target.name
    throw new ValidationError(
      `"${target.name}" belongs to another queue, and a workflow calls only activities of its own.`,
    )
  }

  /** A negative number is what subtracting from a past deadline gives, so it means now. */
  #deadline(until: Duration | Date, what: string): number {
    const { now } = this.#execution
    if (typeof until === 'number' && until < 0) return now
    if (!(until instanceof Date)) return now + checkDuration(until, what)
    if (Number.isNaN(until.getTime())) throw invalid(what, 'a valid Date', until)
    return Math.max(now, until.getTime())
  }
}
