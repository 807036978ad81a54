import { createHash } from 'node:crypto'
import type { Event } from './events.js'
import { LIMITS } from './limits.js'
import { sizeOfEvent, sizeOfOutcome } from './sizes.js'
import type { Outcome } from './values.js'

/** 66 bits: short enough to carry thousands from run to run, and long enough that they never collide. */
export const hashDedupeKey = (scope: string, key: string): string =>
  createHash('sha256').update(`${scope}\n${key}`).digest('base64url').slice(0, 11)

/** An outcome; the seq of a call that has none yet; or `null` for a signal, or an outcome that is no longer kept. */
export type Seen = Outcome | number | null

/** The dedupe keys that a run, and the runs before it, have taken. */
export class DedupeKeys {
  /** Oldest first. */
  readonly #seen = new Map<string, Seen>()
  /** The size of those that came from earlier runs. */
  restoredBytes = 0

  get(key: string): Seen | undefined {
    return this.#seen.get(key)
  }

  set(key: string, seen: Seen): void {
    this.#seen.set(key, seen)
  }

  restore(event: Event<'remembered'>): void {
    const { keys, outcomes } = event
    this.restoredBytes = sizeOfEvent(event)
    for (const key of keys) this.set(key, null)
    for (const outcome of outcomes) this.set(outcome.key, outcome)
  }

  /** The most recent ones, as the event that hands them to the next run. */
  carry(at: number): Event<'remembered'> {
    const recent = [...this.#seen].slice(-LIMITS.dedupeKeys)
    const outcomes = []
    let room: number = LIMITS.dedupeOutcomeBytes
    for (const [key, seen] of recent.toReversed()) {
      if (typeof seen !== 'object' || !seen || 24 + sizeOfOutcome(seen) > room) continue
      room -= 24 + sizeOfOutcome(seen)
      outcomes.push({ key, result: seen.result, failure: seen.failure })
    }
    return { type: 'remembered', at, keys: recent.map(([key]) => key), outcomes }
  }
}
