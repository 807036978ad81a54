// How an execution calls a workflow's function, or a keyed actor's handler.
import { withSchemas } from '../codec/schema.js'
import { ValidationError } from '../core/errors.js'
import { Context } from './context.js'
import type { ActorDefinition, WorkflowDefinition } from './definition.js'
import type { Program } from './execution.js'

export function workflowProgram(definition: WorkflowDefinition, nonRetryable: Program['nonRetryable']): Program {
  const code = withSchemas(definition, definition.run!)
  return {
    nonRetryable,
    begin(execution) {
      const input = execution.services.payloads.decode(execution.run.started.input)
      return { returned: code(new Context(execution), input as never) }
    },
  }
}

class ActorContext extends Context {
  key = ''
  state: unknown
}

export function actorProgram({ name, initial, handlers }: ActorDefinition): Program {
  return {
    nonRetryable: () => [],
    begin(execution) {
      const { id, run, entry, services } = execution
      const call = entry.call!.event
      if (!Object.hasOwn(handlers, call.name)) {
        throw new ValidationError(
          `Actor "${name}" has no handler "${call.name}". It has: ${Object.keys(handlers).join(', ')}.`,
        )
      }
      const { payloads } = services
      const what = `The state of "${id}"`
      const before = run.state.length > 0 ? run.state : payloads.encode(initial(), what)
      const ctx = new ActorContext(execution)
      ctx.key = id.slice(name.length + 1)
      ctx.state = payloads.decode(before)
      function state(): Buffer | null {
        const after = payloads.encode(ctx.state, what)
        return after.equals(run.state) ? null : after
      }
      return { returned: handlers[call.name]!(ctx as never, payloads.decode(call.input) as never), state }
    },
  }
}
