import type { Execution } from './execution.js'

/** The predicates that a workflow function waits for. They are tried whenever its code has come to rest. */
export class Conditions {
  readonly #execution: Execution
  readonly #predicates = new Map<number, () => unknown>()
  #isOnePassing = false

  constructor(execution: Execution) {
    this.#execution = execution
  }

  get size(): number {
    return this.#predicates.size
  }

  /** For a predicate that holds already. Not while another's code has yet to resume, since that may make it false. */
  mayPassAtOnce(): boolean {
    if (this.#isOnePassing) return false
    this.#isOnePassing = true
    void Promise.resolve().then(() => (this.#isOnePassing = false))
    return true
  }

  wait(predicate: () => unknown, until: number | null, abortSignal: AbortSignal | undefined): Promise<boolean> {
    const execution = this.#execution
    const step = execution.nextStep
    this.#predicates.set(step, predicate)
    return new Promise((resolve, reject) => {
      const settle = (action: (value: never) => void) => (value: unknown) => {
        this.#predicates.delete(step)
        action(value as never)
      }
      execution.issue({ type: 'conditionAwaited', at: 0, step, until })
      execution.waits.add(
        step,
        { resolve: settle((holds) => resolve(holds === true)), reject: settle(reject), onCancel: 'end' },
        abortSignal,
      )
    })
  }

  /** Wakes the first that holds, and no more: its code may make the others false again. */
  wakeOne(): boolean {
    const { waits } = this.#execution
    for (const [step, predicate] of this.#predicates) {
      try {
        if (!predicate()) continue
        waits.end(step)!.resolve(true)
      } catch (error) {
        waits.end(step)!.reject(error)
      }
      return true
    }
    return false
  }
}
