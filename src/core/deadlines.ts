import type { Actor, Catalog, Decision } from './actor.js'
import { failAttempt, failStep, timeoutFailure } from './attempts.js'
import type { Activity, Pending, Run } from './run.js'
import { expireSignal } from './signals.js'

/** When something is next due for this actor; `Infinity` if nothing ever is. */
export function nextDeadline(actor: Actor, catalog: Catalog): number {
  let next = actor.mailbox?.held[0]!.until ?? Infinity
  const run = actor.openRun
  if (run) for (const pending of run.pending.values()) next = Math.min(next, deadlineOf(pending, catalog))
  return next
}

function deadlineOf(pending: Pending, catalog: Catalog): number {
  if (pending.kind === 'publish') return Infinity
  if (pending.kind === 'timer') return pending.event.until ?? Infinity
  const policy = catalog.policyOf(pending.call)
  const own = pending.attempt
    ? pending.attempt.at + policy.startToClose
    : (pending.retryAt ?? pending.queuedAt + policy.scheduleToStart)
  return Math.min(own, pending.call.at + policy.scheduleToClose)
}

/** Acts on the deadlines that have passed, earliest first, so that the shorter of two overdue sleeps wins a race. */
export function passDeadlines(actor: Actor, decision: Decision): void {
  const { mailbox, openRun: run } = actor
  if (mailbox) expireSignal(actor, mailbox, decision)
  if (!run) return
  const due = []
  for (const pending of run.pending.values()) {
    const deadline = deadlineOf(pending, decision.catalog)
    if (deadline <= decision.now) due.push({ pending, deadline })
  }
  for (const { pending } of due.sort((a, b) => a.deadline - b.deadline)) {
    if (pending.kind === 'activity') passActivityDeadline(run, pending, decision)
    else run.append({ type: 'timerFired', at: decision.now, step: pending.event.step })
  }
}

function passActivityDeadline(run: Run, activity: Activity, decision: Decision): void {
  const { call, attempt, step } = activity
  const policy = decision.catalog.policyOf(call)
  const overall = call.at + policy.scheduleToClose <= decision.now
  if (!overall && activity.retryAt !== null) return run.append({ type: 'retryDue', at: decision.now, step })
  const kind = overall ? 'scheduleToClose' : attempt ? 'startToClose' : 'scheduleToStart'
  const reason = timeoutFailure(call.name, kind, policy[kind])
  if (attempt) decision.effects.push({ type: 'abortAttempt', attempt, reason })
  // Only a slow attempt is retried: a retry would not shorten the queue or the time left.
  if (kind === 'startToClose') failAttempt(run, activity, reason, null, decision)
  else failStep(run, activity, reason, decision)
}
