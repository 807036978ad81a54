// Workflow code runs in windows: one event is handed over, then the microtask queue drains. Only one window is open in
// the process at a time, so native promises settle in history order, live and in replay.
import type { Services } from '../activity/services.js'
import { userCode, type UserCode } from '../activity/user-code.js'

const SLICE_MS = 10

/** What `Date` and randomness are for the code in hand. */
interface Surroundings extends UserCode {
  readonly now: number
  random(): number
}

export interface Windowed extends Surroundings {
  /** Hands over the next event that code waits for. `false` if there is none. */
  deliver(): boolean
  /** There are no more events. */
  endTurn(): void
}

let turns: Windowed[] = []
let next = 0
let isBusy = false
let sliceEnd = 0
let open: Surroundings | undefined

const settled = Promise.resolve()
const runAfterMicrotasks = () => process.nextTick(runWindows)

export function requestTurn(execution: Windowed): void {
  turns.push(execution)
  if (isBusy) return
  isBusy = true
  sliceEnd = performance.now() + SLICE_MS
  void settled.then(runAfterMicrotasks)
}

export const turnsWaiting = (): number => turns.length - next

/** The run whose own code is running in its own window. A promise shared between runs can wake foreign code in one. */
export const activeRun = (): Surroundings | undefined =>
  open !== undefined && userCode.getStore() === open ? open : undefined

/** Runs `action` with the real clock and randomness. */
export function outsideWindow<Result>(action: () => Result): Result {
  return userCode.run(undefined, action)
}

/** Code that only reads a run. It gets the worker's time, and none of the run's random numbers. */
export class Inspection implements Surroundings {
  constructor(readonly now: number) {}

  random(): number {
    return outsideWindow(() => Math.random())
  }

  onUnhandledRejection(): void {}
}

export function inspect<Result>({ clock }: Services, action: () => Result): Result {
  const interrupted = open
  open = new Inspection(clock.now())
  try {
    return userCode.run(open, action)
  } finally {
    open = interrupted
  }
}

function runWindows(): void {
  while (next < turns.length) {
    open = undefined
    if (performance.now() > sliceEnd) return void setImmediate(runNextSlice)
    const execution = (open = turns[next]!)
    if (execution.deliver()) return void settled.then(runAfterMicrotasks)
    open = undefined
    next++
    execution.endTurn()
  }
  turns = []
  next = 0
  isBusy = false
}

function runNextSlice(): void {
  turns = turns.slice(next)
  next = 0
  sliceEnd = performance.now() + SLICE_MS
  void settled.then(runAfterMicrotasks)
}
