import { setMaxListeners } from 'node:events'
import { toError } from '../codec/failure.js'
import { CancelledError } from '../core/errors.js'
import type { Event } from '../core/events.js'
import { invalid } from '../core/validate.js'
import type { Execution } from './execution.js'
import { markStepError } from './step-errors.js'
import { activeRun, outsideWindow } from './windows.js'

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
    const execution = this.#execution
    const onAbort = () => {
      // What a listener throws ends the process, so an abort from a step counts as any other from outside the run.
      const mayAct = activeRun() === execution ? execution.mayAct() : outsideWindow(() => execution.mayAct())
      if (mayAct) this.#cancel(step, waiter, abortError(signal))
    }
    setMaxListeners(0, signal)
    signal.addEventListener('abort', onAbort)
    waiter.unlisten = () => signal.removeEventListener('abort', onAbort)
  }

  take(step: number): Waiter | undefined {
    const waiter = this.#waiters.get(step)
    this.#waiters.delete(step)
    waiter?.unlisten?.()
    return waiter
  }

  /** Hands the code the outcome that came as event `seq`. Gives `false` if it no longer waits for it. */
  settle(
    event: Event<'stepCompleted' | 'stepFailed' | 'childStarted' | 'timerFired' | 'published'>,
    seq: number,
  ): boolean {
    const waiter = this.take(event.step)
    if (!waiter) return false
    const { payloads } = this.#execution.services
    const { cancellation } = waiter
    if (event.type === 'stepFailed') {
      const error = toError(event.failure, payloads)
      markStepError(error, seq)
      if (cancellation && !(error instanceof CancelledError)) cancellation.cause = error
      waiter.reject(cancellation ?? error)
    } else if (event.type !== 'stepCompleted') {
      waiter.resolve(event.type === 'childStarted' ? event.verdict : undefined)
    } else if (cancellation) {
      waiter.reject(Object.assign(cancellation, { result: payloads.decode(event.result) }))
    } else {
      waiter.resolve(payloads.decode(event.result))
    }
    return true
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
