import type { Logger } from 'pino'
import type { PolicyLayer } from '../core/events.js'
import { checkFunction, checkName, checkOptions, checkSegment } from '../core/validate.js'
import { ACTIVITY_OPTIONS, toPolicyLayer, type ActivityOptions } from './options.js'

export interface ActivityContext {
  /** The id of the workflow or job. */
  readonly id: string
  /** Counts from 1. An attempt cut short by a crash or a shutdown is run again under the same number. */
  readonly attempt: number
  /** Aborted when the attempt times out, its run ends, or the worker's grace is over. */
  readonly abortSignal: AbortSignal
  readonly log: Logger
  /** A UUID for this step of this run, the same in every attempt. */
  readonly idempotencyKey: string
  /** A UUID for this step under this id, the same in every attempt and in every run of the id. */
  readonly workflowIdempotencyKey: string
  /** Restarts the `heartbeat` timeout. */
  readonly heartbeat: () => void
}

/** What every definition has. */
export interface Placement {
  name: string
  /** Where `app.start` and receivers send it, unless the call says otherwise. */
  queue?: string
  domain?: string
}

export interface ActivityConfig<Input, Output> extends Placement, ActivityOptions {
  /** Without it, the definition is a contract for callers. */
  run?: (ctx: ActivityContext, input: Input) => Output | PromiseLike<Output>
}

export interface ActivityDefinition<Input = never, Output = unknown> extends Readonly<ActivityConfig<Input, Output>> {
  readonly kind: 'activity'
  /** `retry` and `timeouts`, checked. */
  readonly policy: PolicyLayer | null
}

/**
 * Defines work with side effects. It runs at least once, as a workflow's step or as a job.
 *
 * @example
 * const charge = activity({
 *   name: 'charge',
 *   retry: { maxAttempts: 5 },
 *   run: (ctx, order: Order) => bank.charge(order, { key: ctx.workflowIdempotencyKey }),
 * })
 */
export function activity<Input, Output>(config: ActivityConfig<Input, Output>): ActivityDefinition<Input, Output> {
  checkDefinition(config, ACTIVITY_OPTIONS, 'An activity')
  return Object.freeze({ ...config, kind: 'activity', policy: toPolicyLayer(config) })
}

export function checkDefinition(config: Placement & { run?: unknown }, more: readonly string[], what: string): void {
  checkOptions(config, ['name', 'run', 'queue', 'domain', ...more], what)
  checkName(config.name, `${what}'s name`)
  if (config.run !== undefined) checkFunction(config.run, `${what}'s run`)
  if (config.queue !== undefined) checkSegment(config.queue, `${what}'s queue`)
  if (config.domain !== undefined) checkSegment(config.domain, `${what}'s domain`)
}
