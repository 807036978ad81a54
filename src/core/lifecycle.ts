// How runs begin and end.
import type { Actor, ClosedSummary, Decision } from './actor.js'
import type { Park, Start, Verdict } from './commands.js'
import { failure, type ClosedStatus, type Failure, type Kind } from './events.js'
import { Run } from './run.js'

/** Gives `null` if it created the run. `archived` is the id's latest run if that has left history. */
export function start(actor: Actor, archived: ClosedSummary | undefined, request: Start, decision: Decision) {
  const verdict = judge(actor, archived, request)
  if (verdict) return verdict
  const replaced = actor.openRun
  if (replaced) {
    const reason = failure('TerminatedError', `Run "${actor.id}" was replaced by a start with ifOpen: 'terminate'.`)
    close(replaced, 'terminated', null, reason, decision)
  }
  const { mailbox } = actor
  const run = begin(
    actor,
    request,
    request.kind === 'unknown' ? decision.catalog.kindOf(request.name) : request.kind,
    decision,
  )
  if (mailbox) {
    for (const { name, value } of mailbox.held) run.append({ type: 'signalReceived', at: decision.now, name, value })
    mailbox.append({ type: 'signalsReleased', at: decision.now, count: mailbox.held.length })
  }
  return null
}

function judge(actor: Actor, archived: ClosedSummary | undefined, { ifOpen, ifClosed }: Start): Verdict | null {
  const { run } = actor
  const refuse = (runId: string, why: string) => ({
    runId,
    failure: failure('AlreadyStartedError', `The id "${actor.id}" ${why}`),
  })
  if (run && !run.closed) {
    const { runId } = run.started
    if (ifOpen === 'fail')
      return refuse(runId, "has an open run. Use another id, or ifOpen: 'attach' to share that run.")
    return ifOpen === 'attach' ? { runId, failure: null } : null
  }
  const last = run?.closed ? { runId: run.started.runId, status: run.closed.status } : archived
  if (!last || ifClosed === 'allow' || (ifClosed === 'allowFailed' && last.status !== 'completed')) return null
  if (ifClosed === 'attach') return { runId: last.runId, failure: null }
  return refuse(last.runId, `had a run that is ${last.status}. Use another id, or ifClosed: 'allow' or 'attach'.`)
}

function begin(actor: Actor, request: Start | Park, kind: Kind, decision: Decision): Run {
  const { runId, name, input, source } = request
  const { options, fallback } = request.type === 'start' ? request : { options: null, fallback: null }
  const run = new Run(decision.nextNumber())
  run.append({
    type: 'started',
    at: decision.now,
    runId,
    kind,
    name,
    input,
    options,
    fallback,
    build: decision.build,
    source,
  })
  actor.journals.push(run)
  return run
}

/** Keeps something unusable as a closed run. */
export function park(actor: Actor, request: Park, decision: Decision): void {
  if (actor.openRun || actor.mailbox) {
    // The id is needed by a run or by the signals held for one, and they must not be displaced.
    decision.effects.push({ type: 'send', id: `${actor.id}:parked`, body: request })
  } else {
    close(begin(actor, request, 'record', decision), 'parked', null, request.failure, decision)
  }
}

/** A run that was started by a name that its owner did not have goes on under one that has it. */
export function identify(run: Run, decision: Decision): void {
  const kind = decision.catalog.kindOf(run.started.name)
  if (kind !== 'unknown') run.append({ type: 'identified', at: decision.now, kind })
}

export function close(
  run: Run,
  status: ClosedStatus,
  result: Buffer | null,
  error: Failure | null,
  decision: Decision,
) {
  // A job that ends by itself does so through its attempt, which is over.
  if (run.runningAttempts > 0 && (run.kind !== 'job' || status === 'terminated')) {
    const reason = status === 'terminated' ? error! : failure('CancelledError', 'The run that called this has ended.')
    for (const pending of run.pending.values()) {
      if (pending.kind !== 'activity' || !pending.attempt) continue
      decision.effects.push({ type: 'abortAttempt', attempt: pending.attempt, reason })
    }
  }
  run.append({ type: 'closed', at: decision.now, status, result, failure: error })
  decision.effects.push({ type: 'runClosed', run })
}
