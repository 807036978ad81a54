import { ValidationError } from '../core/errors.js'
import type { Execution } from './execution.js'
import { Lazy } from './receive.js'

/** What `ctx.continueAsNew` returns. It takes effect once returned or awaited, so after any `finally` around the return. */
export class Continuation extends Lazy {
  readonly #execution: Execution
  readonly #input: unknown

  constructor(execution: Execution, input: unknown) {
    super()
    if (execution.entry.call) throw new ValidationError('A keyed actor cannot continue as new, and has no need to.')
    // The run would wait for that handler to finish. A TypeError blocks it, so nothing is lost.
    if (execution.messages.isInHandler)
      throw new TypeError(
        "A handler cannot continue as new. Set a flag there, and return from the workflow's function.",
      )
    this.#execution = execution
    this.#input = input
    this.#encode()
  }

  subscribe(): void {
    const execution = this.#execution
    const ignored = execution.refusals?.find((refusal) => !refusal.isAwaited)
    if (ignored) throw ignored.error
    // Encoded again at the end, since handlers that are still in progress may change it.
    if (execution.mayAct()) execution.continueWith(() => this.#encode())
  }

  #encode(): Buffer {
    return this.#execution.services.payloads.encode(this.#input, 'The input of ctx.continueAsNew')
  }
}
