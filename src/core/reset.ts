// A new run that begins with the first part of another's history.
import type { Actor, Decision } from './actor.js'
import { letGo, NO_OUTCOME } from './closing.js'
import { isCommand, type Event } from './events.js'
import { sendRequest } from './requests.js'
import { Run } from './run.js'
import type { Request } from './steps.js'
import { markContinued } from './succession.js'
import { failure } from './values.js'

type Settling = Event<'stepCompleted' | 'stepFailed' | 'childStarted' | 'published'>

/** Keeps `old`'s events up to and including `seq`, and reapplies what came to it from outside after that. */
export function reset(actor: Actor, old: Run, seq: number, decision: Decision): void {
  const at = decision.now
  const run = new Run(decision.nextNumber())
  const [kept, dropped] = [old.events.slice(0, seq), old.events.slice(seq)]
  for (const event of kept) run.append(event)
  // Whatever has left no trace in the kept part counts as new to the code.
  run.seen = Math.min(old.seen, kept.findLastIndex(isCommand) + 1)
  run.append({ type: 'reset', at, runId: decision.nextRunId() })

  const settled = new Map<number, Settling>()
  for (const [index, event] of dropped.entries()) {
    switch (event.type) {
      case 'signalReceived':
      case 'remembered':
      case 'watcherAdded':
      case 'identified':
        run.append({ ...event, at })
        break
      case 'callAccepted':
        run.append({ ...event, at, callers: old.calls?.get(seq + index + 1)?.callers ?? [] })
        break
      case 'callJoined':
        if (event.call <= seq && run.calls?.has(event.call)) run.append({ ...event, at })
        break
      case 'stepCompleted':
      case 'stepFailed':
      case 'childStarted':
      case 'published':
        settled.set(event.step, event)
        break
      default:
    }
  }
  for (const [step, pending] of run.pending) {
    const outcome = settled.get(step)
    if (pending.kind !== 'publish' && pending.kind !== 'request') continue
    // What has happened elsewhere cannot be undone, and must not happen twice.
    if (outcome && outcome.type !== 'stepFailed') run.append({ ...outcome, at })
    else if (pending.kind === 'request' && !old.pending.has(step))
      resend(actor.id, run, pending, outcome !== undefined, decision)
  }
  if (!old.closed) {
    letGo(old, null, decision, run.commands.length)
    markContinued(old, NO_OUTCOME, decision)
  }
  actor.journals.push(run)
}

function resend(id: string, run: Run, { event, runId }: Request, hasFailed: boolean, decision: Decision): void {
  if (event.type === 'childScheduled') {
    const start = {
      ...event.start,
      runId: decision.nextRunId(),
      ifOpen: 'attach',
      ifClosed: 'attachCompleted',
    } as const
    sendRequest(id, runId, event, start, decision)
  } else if (hasFailed || event.body.type !== 'invoke') {
    sendRequest(id, runId, event, event.body, decision)
  } else {
    const message = `"${event.name}" was sent to "${event.id}" before the reset, and whether it took effect is unknown.`
    run.append({ type: 'stepFailed', at: decision.now, step: event.step, failure: failure('CancelledError', message) })
  }
}
