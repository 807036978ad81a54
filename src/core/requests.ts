// Commands that a run sends to others, and the answers that come back.
import type { Decision } from './actor.js'
import type { Answer, CommandBody } from './commands.js'
import type { Event } from './events.js'
import type { Run } from './run.js'
import type { StepRef } from './values.js'

export const stepRef = (id: string, runId: string, step: number, { address }: Decision): StepRef => ({
  to: address,
  id,
  runId,
  step,
})

/** `runId` is that of the run that issued it. */
export function sendRequest(
  id: string,
  runId: string,
  event: Event<'childScheduled' | 'requestSent'>,
  body: CommandBody,
  decision: Decision,
) {
  const replyTo = body.type === 'signal' ? null : stepRef(id, runId, event.step, decision)
  decision.effects.push({ type: 'send', to: event.to, id: event.id, body, replyTo })
}

/** Drops an answer that the run no longer waits for. */
export function takeAnswer(run: Run, { runId, step, result, failure, verdict }: Answer, decision: Decision): void {
  const pending = run.pending.get(step)
  if (pending?.kind !== 'request' || pending.runId !== runId) return
  const at = decision.now
  const error = failure ?? verdict?.failure
  if (error) run.append({ type: 'stepFailed', at, step, failure: error })
  else run.append(result ? { type: 'stepCompleted', at, step, result } : { type: 'childStarted', at, step, verdict })
}
