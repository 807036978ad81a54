import type { Actor, ClosedSummary, Decision } from './actor.js'
import type { Signal } from './commands.js'
import { failure } from './events.js'
import { Mailbox } from './mailbox.js'

/** Delivers a signal, holds it for a run that has yet to start, or parks it. */
export function signal(actor: Actor, archived: ClosedSummary | undefined, request: Signal, decision: Decision): void {
  const { name, value, parkAs, source } = request
  const at = decision.now
  if (actor.openRun) return actor.openRun.append({ type: 'signalReceived', at, name, value })
  if (actor.run || archived) return parkSignal(request, `found run "${actor.id}" closed`, decision)
  let { mailbox } = actor
  if (!mailbox) actor.journals.push((mailbox = new Mailbox(decision.nextNumber())))
  mailbox.append({ type: 'signalHeld', at, name, value, until: at + decision.signalHoldMs, parkAs, source })
}

/** Parks the oldest held signal, if its time is up. One at a time, since each may be large. */
export function expireSignal(actor: Actor, mailbox: Mailbox, decision: Decision): void {
  const oldest = mailbox.held[0]!
  if (oldest.until > decision.now) return
  parkSignal(oldest, `was held for "${actor.id}", but no run started under that id within signalHold`, decision)
  mailbox.append({ type: 'signalsReleased', at: decision.now, count: 1 })
}

function parkSignal({ name, value, parkAs, source }: Omit<Signal, 'type'>, why: string, decision: Decision): void {
  const reason = failure('NotFoundError', `Signal "${name}" ${why}.`)
  const body = { type: 'park', runId: parkAs, name, input: value, failure: reason, source } as const
  decision.effects.push({ type: 'send', id: parkAs, body })
}
