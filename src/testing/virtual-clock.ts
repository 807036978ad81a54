import type { Clock } from '../activity/services.js'

interface Alarm {
  readonly timeMs: number
  readonly wake: () => void
}

/** A clock that stands still until it is moved. */
export class VirtualClock implements Clock {
  #nowMs: number
  readonly #alarms = new Set<Alarm>()
  readonly #soon: (task: () => void) => void

  constructor(startMs: number, soon: (task: () => void) => void) {
    this.#nowMs = startMs
    this.#soon = soon
  }

  now(): number {
    return this.#nowMs
  }

  wakeAt(timeMs: number, wake: () => void): () => void {
    const alarm = { timeMs, wake }
    this.#alarms.add(alarm)
    this.#ringIfDue(alarm)
    return () => void this.#alarms.delete(alarm)
  }

  /** It never goes back. */
  moveTo(timeMs: number): void {
    this.#nowMs = Math.max(this.#nowMs, timeMs)
    for (const alarm of this.#alarms) this.#ringIfDue(alarm)
  }

  #ringIfDue(alarm: Alarm): void {
    if (alarm.timeMs <= this.#nowMs) this.#soon(() => this.#alarms.delete(alarm) && alarm.wake())
  }
}
