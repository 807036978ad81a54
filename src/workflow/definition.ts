import {
  checkDefinition,
  type ActivityContext,
  type ActivityDefinition,
  type Placement,
} from '../activity/definition.js'
import type { ActivityOptions } from '../activity/options.js'
import type { OutgoingRecord } from '../codec/message.js'
import type { Duration } from '../core/duration.js'
import { checkName } from '../core/validate.js'
import type { Logger } from 'pino'

export interface CallOptions extends ActivityOptions {
  /** Identifies the step in `workflowIdempotencyKey`. Default: how often the run has called this name. */
  key?: string
}

/** An input that may be `undefined` may be left out. */
export type InputThen<Input, Options> = undefined extends Input
  ? [input?: Input, options?: Options]
  : [input: Input, options?: Options]

/** A workflow's way to the world. Await only what comes from here. */
export interface WorkflowContext {
  readonly id: string
  readonly runId: string
  /** Silent in replay. */
  readonly log: Logger

  /** Runs an activity, with retries, and gives its result. */
  call<Input, Output>(
    activity: ActivityDefinition<Input, Output>,
    ...rest: InputThen<NoInfer<Input>, CallOptions>
  ): Promise<Output>
  call<Output = unknown>(name: string, input?: unknown, options?: CallOptions): Promise<Output>

  /**
   * Runs a closure as a recorded, retried step. Replay does not run it again, so hand back what it finds by returning it.
   *
   * @example
   * const rate = await ctx.step('rate', ({ abortSignal }) => fetchRate('EUR', abortSignal))
   */
  step<Output>(name: string, run: (ctx: ActivityContext) => Output, options?: CallOptions): Promise<Awaited<Output>>

  /** A durable timer. A time in the past fires at once. */
  sleep(until: Duration | Date): Promise<void>

  /** The next such signal. It starts to wait when awaited, and takes no signal if it loses a `Promise.race`. */
  receive<Value = unknown>(signal: Signal<Value> | string, options?: { timeout?: undefined }): Promise<Value>
  /** The next such signal, or `undefined` at the timeout. */
  receive<Value = unknown>(signal: Signal<Value> | string, options: { timeout?: Duration }): Promise<Value | undefined>

  /**
   * Writes a record to a topic exactly once, awaited or not. The run closes only when Kafka has it. A record that is
   * invalid or over `maxPayload` rejects and, if nothing awaits that, fails the run when it returns.
   */
  publish(topic: string, record: OutgoingRecord): Promise<void>
}

export interface WorkflowConfig<Input, Output> extends Placement {
  /** Without it, the definition is a contract for callers. */
  run?: (ctx: WorkflowContext, input: Input) => Output | PromiseLike<Output>
}

export interface WorkflowDefinition<Input = never, Output = unknown> extends Readonly<WorkflowConfig<Input, Output>> {
  readonly kind: 'workflow'
}

export type Definition<Input = never, Output = unknown> =
  WorkflowDefinition<Input, Output> | ActivityDefinition<Input, Output>

export const isDefinition = (value: unknown): value is Definition =>
  typeof value === 'object' &&
  value !== null &&
  'kind' in value &&
  (value.kind === 'workflow' || value.kind === 'activity')

/**
 * Defines an async function that outlives any process that runs it.
 *
 * @example
 * const checkout = workflow({
 *   name: 'checkout',
 *   async run(ctx, order: Order) {
 *     await ctx.sleep('1h')
 *     return ctx.call(charge, order)
 *   },
 * })
 */
export function workflow<Input, Output>(config: WorkflowConfig<Input, Output>): WorkflowDefinition<Input, Output> {
  checkDefinition(config, [], 'A workflow')
  return Object.freeze({ ...config, kind: 'workflow' })
}

declare const carries: unique symbol

export interface Signal<Value = unknown> {
  readonly kind: 'signal'
  readonly name: string
  readonly [carries]?: Value
}

/**
 * Names a signal and gives its value a type.
 *
 * @example
 * const approved = signal<{ by: string }>('approved')
 */
export function signal<Value = unknown>(name: string): Signal<Value> {
  return Object.freeze({ kind: 'signal', name: signalName(name) })
}

export function signalName(named: Signal | string): string {
  return checkName(typeof named === 'object' && named?.kind === 'signal' ? named.name : named, "A signal's name")
}
