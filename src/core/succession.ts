// Runs that follow one another under an id: continue-as-new, a workflow's retry, and a keyed actor's snapshot.
import type { Actor, Decision } from './actor.js'
import { abort, close, failCalls, letGo, NO_OUTCOME } from './closing.js'
import { retryDelay } from './policy.js'
import type { Run } from './run.js'
import { begin, type Beginning } from './starts.js'
import { failed, type Failure, type Outcome } from './values.js'

/** Starts the next run with all that the last has not dealt with. */
export function succeed(actor: Actor, run: Run, changes: Partial<Beginning>, decision: Decision): Run {
  const at = decision.now
  const { attributes } = run
  const next = begin(
    actor,
    { ...run.started, kind: run.kind, runId: decision.nextRunId(), notBefore: null, attributes, ...changes },
    decision,
  )
  if (run.dedupeKeys) next.append(run.dedupeKeys.carry(at))
  for (const watcher of run.watchers ?? []) next.append({ type: 'watcherAdded', at, watcher })
  for (const signal of run.unread) next.append({ ...signal, at })
  for (const { event, callers } of run.calls?.values() ?? []) next.append({ ...event, at, callers })
  return next
}

/** Ends a run whose callers and watchers go on to its successor. */
export function markContinued(run: Run, outcome: Outcome, decision: Decision): void {
  run.append({ type: 'closed', at: decision.now, status: 'continued', ...outcome, failedSeq: null })
}

export function continueAsNew(
  actor: Actor,
  run: Run,
  input: Buffer,
  hasHeardCancel: boolean,
  decision: Decision,
): void {
  letGo(run, null, decision)
  markContinued(run, NO_OUTCOME, decision)
  const next = succeed(actor, run, { input, attempt: 1, callCounts: run.carriedCallCounts() }, decision)
  // A cancellation is delivered once: code that has caught it and goes on has dealt with it.
  if (run.cancellation && !hasHeardCancel)
    next.append({ type: 'cancelRequested', at: decision.now, failure: run.cancellation })
}

/** A workflow has thrown or timed out: it is retried, blocked or closed, as its policy says. */
export function failRun(
  actor: Actor,
  run: Run,
  error: Failure,
  isTerminal: boolean,
  failedSeq: number | null,
  decision: Decision,
) {
  const policy = decision.catalog.runPolicyOf(run.started)
  const isRetryable = !isTerminal && !run.cancellation && !policy.nonRetryable.includes(error.name)
  if (isRetryable && run.attempt < policy.maxAttempts) {
    letGo(run, null, decision)
    failCalls(run, decision)
    markContinued(run, failed(error), decision)
    // The counts stay as they were at its start, so that its steps have the same workflowIdempotencyKey again.
    const notBefore = decision.now + retryDelay(policy, run.attempt, run.runId)
    succeed(actor, run, { attempt: run.attempt + 1, notBefore }, decision)
  } else if (error.timeout === 'run' && failedSeq === null) {
    abort(run, 'timedOut', error, decision)
  } else if (isRetryable && policy.onExhausted === 'block') {
    run.append({ type: 'blocked', at: decision.now, failure: error, failedSeq: failedSeq ?? run.events.length + 1 })
  } else {
    letGo(run, null, decision)
    close(run, 'failed', failed(error), decision, failedSeq)
  }
}
