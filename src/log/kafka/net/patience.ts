import { Code, type Fault } from '../protocol/faults.js'

/** A new topic takes a moment to reach every broker, so one that is unknown is not missing until this has passed. */
const MISSING_GRACE_MS = 750
const PAUSE_FIRST_MS = 5
const PAUSE_MAX_MS = 250
/** A transaction's markers are usually written within a millisecond or two of its end. */
const QUICK_TRIES = 25

/** Decides whether one call tries again, and when. */
export class Patience {
  readonly #deadline: number
  #pauseMs = PAUSE_FIRST_MS
  #quickTries = 0
  #missingSince: number | undefined

  /** `deadline` is by `performance.now()`. */
  constructor(deadline: number) {
    this.#deadline = deadline
  }

  /** How long to wait before the next try, or `undefined` to give up. */
  pauseAfter(fault: Fault): number | undefined {
    const now = performance.now()
    if (now >= this.#deadline) return undefined
    if (fault.kind === 'missing') {
      this.#missingSince ??= now
      if (now - this.#missingSince >= MISSING_GRACE_MS) return undefined
    } else if (fault.kind !== 'unavailable' || fault.code === Code.IN_DOUBT) {
      return undefined
    } else {
      this.#missingSince = undefined
    }
    if (fault.code === Code.CONCURRENT_TRANSACTIONS && this.#quickTries++ < QUICK_TRIES) return 1
    const pauseMs = this.#pauseMs
    this.#pauseMs = Math.min(pauseMs * 2, PAUSE_MAX_MS)
    return Math.min(pauseMs, Math.ceil(this.#deadline - now))
  }
}
