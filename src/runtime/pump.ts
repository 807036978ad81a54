import { setTimeout as sleep } from 'node:timers/promises'

/** Runs `work` whenever asked, one call at a time, so that what arrives meanwhile goes out together. */
export class Pump {
  readonly #work: () => Promise<void>
  #isWanted = false
  #running: Promise<void> | undefined

  /** `work` must not reject. */
  constructor(work: () => Promise<void>) {
    this.#work = work
  }

  kick(): void {
    this.#isWanted = true
    this.#running ??= this.#run()
  }

  async idle(): Promise<void> {
    await this.#running
  }

  async #run(): Promise<void> {
    while (this.#isWanted) {
      await nextTurn()
      this.#isWanted = false
      await this.#work()
    }
    this.#running = undefined
  }
}

export const nextTurn = (): Promise<void> => new Promise((resolve) => setImmediate(resolve))

/** Resolves early if `signal` aborts. With `ref: false`, it does not keep the process alive. */
export async function pause(ms: number, signal?: AbortSignal, { ref = true } = {}): Promise<void> {
  await sleep(ms, undefined, { signal, ref }).catch(() => {})
}

/** Waits for `promise` to settle, but no longer than `ms`. */
export async function within(ms: number, promise: Promise<unknown>): Promise<void> {
  const timer = new AbortController()
  await Promise.race([promise.catch(() => {}), pause(Math.min(Math.max(ms, 0), 2 ** 31 - 1), timer.signal)])
  timer.abort()
}

/** From 100 ms to 10 s. */
export const backoffMs = (failures: number): number => Math.min(50 * 2 ** failures, 10_000)
