// What a workflow's code, and the publishes that it asked for, come back with.
import type { Decision } from './actor.js'
import type { Failure, WorkflowCommand } from './events.js'
import { close } from './lifecycle.js'
import type { Run } from './run.js'

/** The outcome of handing a workflow's code its new events. */
export type Turn =
  | { readonly blocked: Failure }
  | {
      readonly blocked: null
      readonly commands: readonly WorkflowCommand[]
      readonly end: { readonly result: Buffer | null; readonly failure: Failure | null } | null
    }

export function endTurn(run: Run, turn: Turn, decision: Decision): void {
  const at = decision.now
  if (turn.blocked) {
    if (!isSame(run.blocked, turn.blocked)) run.append({ type: 'blocked', at, failure: turn.blocked })
    return
  }
  if (run.blocked) run.append({ type: 'unblocked', at })
  for (const command of turn.commands) {
    command.at = at
    run.append(command)
  }
  run.seen = run.events.length
  if (turn.end) close(run, turn.end.result ? 'completed' : 'failed', turn.end.result, turn.end.failure, decision)
}

/** Records that Kafka has a publish or, with `refusal`, that it will not take it for now. */
export function endPublish(run: Run, step: number, refusal: Failure | null, decision: Decision): void {
  const pending = run.pending.get(step)
  if (pending?.kind !== 'publish') return
  if (!refusal) run.append({ type: 'published', at: decision.now, step })
  else if (!isSame(pending.refusal, refusal))
    run.append({ type: 'publishRefused', at: decision.now, step, failure: refusal })
}

/** Trying again and failing alike must not grow the history. */
function isSame(known: Failure | null, next: Failure): boolean {
  if (known?.name !== next.name || known.message !== next.message) return false
  return known.thrown === null || (next.thrown !== null && known.thrown.equals(next.thrown))
}
