import { CancelledError } from '../core/errors.js'
import { invalid } from '../core/validate.js'
import type { Execution } from './execution.js'

export interface Waiter {
  resolve(value: unknown): void
  reject(error: unknown): void
  /** On cancellation: `stop` asks the work to stop and waits until it has; `end` records the end of the wait; `leave` lets the work go on. */
  readonly onCancel: 'stop' | 'end' | 'leave'
  /** What it will be rejected with once the work has stopped. */
  cancellation?: CancelledError
  unlisten?: () => void
}

export function checkAbortSignal(signal: unknown): AbortSignal | undefined {
  if (signal === undefined || signal instanceof AbortSignal) return signal
  throw invalid('abortSignal', 'the signal of an AbortController', signal)
}

export const abortError = ({ reason }: AbortSignal): CancelledError =>
  new CancelledError('Cancelled by its abortSignal.', { cause: reason })

/** What a workflow function is waiting for, by step. */
export class Waits {
  readonly #execution: Execution
  readonly #waiters = new Map<number, Waiter>()

  constructor(execution: Execution) {
    this.#execution = execution
  }

  get size(): number {
    return this.#waiters.size
  }

  add(step: number, waiter: Waiter, signal: AbortSignal | undefined): void {
    this.#waiters.set(step, waiter)
    if (!signal) return
    const onAbort = () => this.#execution.mayAct() && this.#cancel(step, waiter, abortError(signal))
    signal.addEventListener('abort', onAbort)
    waiter.unlisten = () => signal.removeEventListener('abort', onAbort)
  }

  take(step: number): Waiter | undefined {
    const waiter = this.#waiters.get(step)
    this.#waiters.delete(step)
    waiter?.unlisten?.()
    return waiter
  }

  /** Records that the run no longer waits for `step`. */
  end(step: number): Waiter | undefined {
    this.#execution.issue({ type: 'waitEnded', at: 0, step: this.#execution.nextStep, wait: step })
    return this.take(step)
  }

  /** Code that this wakes runs only afterwards, so its clean-up is not cancelled too. */
  cancelAll(message: string): void {
    for (const [step, waiter] of this.#waiters) this.#cancel(step, waiter, new CancelledError(message))
  }

  #cancel(step: number, waiter: Waiter, error: CancelledError): void {
    if (waiter.onCancel !== 'stop') return (waiter.onCancel === 'end' ? this.end(step) : this.take(step))?.reject(error)
    if (waiter.cancellation) return
    waiter.cancellation = error
    this.#execution.issue({ type: 'stepCancelled', at: 0, step: this.#execution.nextStep, target: step })
  }
}
