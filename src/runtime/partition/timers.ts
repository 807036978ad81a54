import { passDeadlines } from '../../core/deadlines.js'
import { Agenda } from './agenda.js'
import type { Partition } from './partition.js'
import type { Resident } from './resident.js'

// Deadlines are wall-clock times, and the wall clock may jump.
const SLEEP_MAX_MS = 5000
const FIRED_PER_TURN_MAX = 500
const WHEN_BEHIND_MS = 5

/** Wakes each actor at its next deadline, with one real timer. */
export class Timers {
  readonly agenda: Agenda<Resident>
  readonly #partition: Partition
  #timer: NodeJS.Timeout | undefined
  #armedFor = Infinity
  #hasStarted = false

  constructor(partition: Partition) {
    this.#partition = partition
    this.agenda = new Agenda('wakeAt', partition.cache, (id) => partition.residents.find(id))
  }

  start(): void {
    this.#hasStarted = true
    this.#arm()
  }

  set(resident: Resident, deadline: number | null): void {
    this.agenda.place(resident.timerSpot, deadline)
    if (deadline !== null && deadline < this.#armedFor) this.#arm()
  }

  #arm(delayMinMs = 0): void {
    this.stop()
    const { earliest } = this.agenda
    if (earliest === Infinity || !this.#hasStarted || this.#partition.hasEnded) return
    const now = Date.now()
    const delay = Math.min(Math.max(earliest - now, delayMinMs), SLEEP_MAX_MS)
    this.#armedFor = Math.min(earliest, now + delay)
    this.#timer = setTimeout(() => this.#partition.guard(() => this.#fire()), delay)
  }

  stop(): void {
    clearTimeout(this.#timer)
    this.#armedFor = Infinity
  }

  #fire(): void {
    const partition = this.#partition
    if (!partition.isTakingInput) return
    if (partition.isBehind) return this.#arm(WHEN_BEHIND_MS)
    const now = Date.now()
    for (let fired = 0; fired < FIRED_PER_TURN_MAX; fired++) {
      const resident = this.agenda.first(now)
      if (!resident) break
      // Sealing the commit gives it its next place.
      this.agenda.place(resident.timerSpot, null)
      passDeadlines(resident, partition.decision())
      partition.decided(resident)
      partition.committer.endInput()
    }
    this.#arm()
  }
}
