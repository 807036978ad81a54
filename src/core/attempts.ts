// Attempts of an activity, and what follows when one ends.
import type { Decision } from './actor.js'
import type { EndAttempt } from './commands.js'
import { failure, type AttemptTimeout, type Failure } from './events.js'
import { close } from './lifecycle.js'
import { retryDelay } from './policy.js'
import type { Activity, Run } from './run.js'

// One crash says nothing about an activity, and a worker's worth of them must not then run one by one.
const CRASHES_UNTIL_SUSPECT = 2

/** A suspect runs apart from other suspects, so that the next crash can be charged to it. */
export const isSuspect = (activity: Activity): boolean => activity.crashes >= CRASHES_UNTIL_SUSPECT

export function startAttempt(run: Run, { step }: Activity, holder: string, lease: number, decision: Decision): void {
  run.append({ type: 'attemptStarted', at: decision.now, step, holder, lease })
}

/** Drops the outcome of an attempt that has since timed out or been written off. */
export function endAttempt(run: Run, end: EndAttempt, decision: Decision): void {
  const activity = run.activity(end.step)
  if (activity?.attempt?.lease !== end.lease || activity.attempt.holder !== end.holder) return
  const { step, result } = end
  if (result) {
    if (run.kind === 'job') close(run, 'completed', result, null, decision)
    else run.append({ type: 'stepCompleted', at: decision.now, step, result })
  } else if (!end.failure) {
    run.append({ type: 'attemptLost', at: decision.now, step, crashed: false })
  } else if (end.terminal) {
    failStep(run, activity, end.failure, decision)
  } else {
    failAttempt(run, activity, end.failure, end.retryAt, decision)
  }
}

/** The holder has left the group without a word. */
export function loseAttempt(run: Run, activity: Activity, decision: Decision): void {
  const { name } = activity.call
  if (decision.catalog.policyOf(activity.call).maxAttempts === 1) {
    const message = `The worker running "${name}" died. It may have taken effect, and maxAttempts: 1 forbids a rerun.`
    failStep(run, activity, failure('Error', message), decision)
  } else if (isSuspect(activity)) {
    const message = `Workers keep dying while they run "${name}". Look for an exit, a crash or lack of memory in it.`
    failAttempt(run, activity, failure('Error', message), null, decision)
  } else {
    run.append({ type: 'attemptLost', at: decision.now, step: activity.step, crashed: true })
  }
}

export function timeoutFailure(name: string, kind: AttemptTimeout, limitMs: number): Failure {
  return failure('TimeoutError', `"${name}" passed its ${kind} timeout of ${limitMs} ms.`, kind)
}

export function failAttempt(run: Run, activity: Activity, error: Failure, askedAt: number | null, decision: Decision) {
  const policy = decision.catalog.policyOf(activity.call)
  const { step } = activity
  const failures = activity.failures + 1
  if (failures >= policy.maxAttempts || policy.nonRetryable.includes(error.name)) {
    return failStep(run, activity, error, decision)
  }
  const retryAt = askedAt ?? decision.now + retryDelay(policy, failures, `${run.started.runId}/${step}`)
  run.append({ type: 'attemptFailed', at: decision.now, step, failure: error, retryAt })
}

export function failStep(run: Run, { step }: Activity, error: Failure, decision: Decision): void {
  if (run.kind === 'job') close(run, error.timeout ? 'timedOut' : 'failed', null, error, decision)
  else run.append({ type: 'stepFailed', at: decision.now, step, failure: error })
}
