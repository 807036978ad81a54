import type { Log } from '../log/log.js'

/** The work that the log and the clock have scheduled. Whatever moves in the engine soon passes through here. */
export class Tasks {
  /** Grows with each task, so that two readings tell whether anything happened in between. */
  count = 0
  #pending = 0
  readonly #heldPages = new Set<{ since: number }>()
  readonly #onTask: () => void

  constructor(onTask: () => void) {
    this.#onTask = onTask
  }

  readonly soon = (task: () => void): void => {
    this.count++
    this.#pending++
    setImmediate(() => {
      this.#pending--
      task()
    })
    this.#onTask()
  }

  get arePending(): boolean {
    return this.#pending > 0
  }

  /** Whether a follower, such as a receiver with async callbacks, is still at a page that it got after `since`. */
  holdsPage(since: number): boolean {
    return [...this.#heldPages].some((page) => page.since > since)
  }

  /** Makes `log` report the pages that its followers are at. */
  watch(log: Log): Log {
    const follow = log.follow.bind(log)
    log.follow = (place, offset, follower) =>
      follow(place, offset, {
        onError: (error) => follower.onError(error),
        onPage: (page) => {
          const taking = follower.onPage(page)
          if (!(taking instanceof Promise)) return undefined
          const held = { since: performance.now() }
          this.#heldPages.add(held)
          return taking.finally(() => this.#heldPages.delete(held))
        },
      })
    return log
  }
}
