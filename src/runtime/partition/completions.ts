import { isTerminal } from '../../activity/attempt.js'
import { toError } from '../../codec/failure.js'
import { andThen, applySchema } from '../../codec/schema.js'
import { endAttempt, findUnderWay } from '../../core/attempts.js'
import type { Complete } from '../../core/commands.js'
import type { Activity } from '../../core/steps.js'
import type { Failure, Outcome } from '../../core/values.js'
import { outcomeOf } from '../../workflow/inspection.js'
import type { Request } from './lines.js'
import type { Partition } from './partition.js'
import type { Resident } from './resident.js'

/** Ends an attempt from outside, by the rules that its own outcome would meet. Gives the reason not to, or what to wait for. */
export function completeAttempt(
  partition: Partition,
  request: Request,
  { attempt, outcome }: Complete,
  { id, openRun: run }: Resident,
): Failure | Promise<unknown> | null {
  const activity = findUnderWay(id, run, attempt)
  if ('thrown' in activity) return activity
  const { registry, services } = partition.host
  if (outcome.failure) {
    const { nonRetryable } = registry.policyOf(activity.call)
    const terminal = outcome.terminal || isTerminal(toError(outcome.failure, services.payloads), nonRetryable)
    endAttempt(run!, activity, { ...outcome, terminal }, partition.decision())
    return null
  }
  const checked = request.inspected ?? checkResult(partition, activity, outcome.result!)
  if (checked instanceof Promise) return checked.then((settled) => (request.inspected = settled))
  if (!checked.failure) endAttempt(run!, activity, { ...outcome, result: checked.result }, partition.decision())
  return checked.failure
}

function checkResult({ host }: Partition, { call }: Activity, result: Buffer): Outcome | Promise<Outcome> {
  const schema = call.type === 'stepScheduled' && call.inline ? undefined : host.registry.outputOf(call.name)
  if (!schema) return { result, failure: null }
  const { payloads } = host.services
  const what = `The result of "${call.name}"`
  return outcomeOf(host.services, `The output schema of "${call.name}"`, () =>
    andThen(applySchema(schema, payloads.decode(result), what), (value) => payloads.encode(value, what)),
  )
}
