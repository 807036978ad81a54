import type { Execution } from './execution.js'

type Resolve = (value: unknown) => void

/** The signals that a run has been handed and has not read, and the receives that wait for one, by name. */
export class Signals {
  readonly #lines = new Map<string, { values: Buffer[]; receives: Receive[] }>()

  line(name: string): { values: Buffer[]; receives: Receive[] } {
    let line = this.#lines.get(name)
    if (!line) this.#lines.set(name, (line = { values: [], receives: [] }))
    return line
  }
}

/** What `ctx.receive` returns. It waits only while something is interested, so a lost race takes no signal. */
export class Receive implements Promise<unknown> {
  readonly [Symbol.toStringTag] = 'Promise'
  readonly #execution: Execution
  readonly #name: string
  readonly #until: number | null
  #interested: Resolve[] = []
  #waitStep: number | null = null
  #outcome: { value: unknown } | undefined
  #promise: Promise<unknown> | undefined

  constructor(execution: Execution, name: string, until: number | null) {
    this.#execution = execution
    this.#name = name
    this.#until = until
  }

  // oxlint-disable-next-line unicorn/no-thenable
  then<A, B>(
    onValue?: ((value: unknown) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ) {
    return (this.#promise ??= new Promise((resolve) => this.subscribe(resolve))).then(onValue, onError)
  }

  catch<B>(onError?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<unknown> {
    return this.then(undefined, onError)
  }

  finally(onSettled?: (() => void) | null): Promise<unknown> {
    return this.then().finally(onSettled)
  }

  subscribe(resolve: Resolve): void {
    if (this.#outcome) return resolve(this.#outcome.value)
    const execution = this.#execution
    if (!execution.mayAct()) return
    this.#interested.push(resolve)
    if (this.#waitStep !== null) return
    const line = execution.signals.line(this.#name)
    if (line.values.length > 0) return this.take(line.values.shift()!)
    const step = (this.#waitStep = execution.nextStep)
    execution.issue({ type: 'signalAwaited', at: 0, step, name: this.#name, until: this.#until })
    execution.waitFor(step, { resolve: () => this.#settle(undefined), reject() {} })
    line.receives.push(this)
  }

  unsubscribe(resolve: Resolve): void {
    this.#interested = this.#interested.filter((each) => each !== resolve)
    const wait = this.#waitStep
    if (this.#interested.length > 0 || wait === null || !this.#execution.mayAct()) return
    this.#stopWaiting()
    this.#execution.issue({ type: 'waitAbandoned', at: 0, step: this.#execution.nextStep, wait })
  }

  take(value: Buffer): void {
    const execution = this.#execution
    execution.issue({ type: 'signalTaken', at: 0, step: execution.nextStep, name: this.#name, wait: this.#waitStep })
    this.#settle(execution.services.payloads.decode(value))
  }

  #settle(value: unknown): void {
    this.#stopWaiting()
    this.#outcome = { value }
    for (const resolve of this.#interested.splice(0)) resolve(value)
  }

  #stopWaiting(): void {
    if (this.#waitStep === null) return
    const { receives } = this.#execution.signals.line(this.#name)
    receives.splice(receives.indexOf(this), 1)
    this.#execution.stopWaitingFor(this.#waitStep)
    this.#waitStep = null
  }
}

/** Rewrites the entries of a race so that only its winner settles, and the receives among the losers stop at once. */
export function gateReceives(entries: unknown[], combinator: 'race' | 'any'): unknown[] {
  if (!entries.some((entry) => entry instanceof Receive)) return entries
  const subscriptions: [Receive, Resolve][] = []
  let isDecided = false
  const winWith = (settle: Resolve) => (value: unknown) => {
    if (isDecided) return
    isDecided = true
    for (const [receive, resolve] of subscriptions) receive.unsubscribe(resolve)
    settle(value)
  }
  return entries.map(
    (entry) =>
      new Promise((resolve, reject) => {
        const win = winWith(resolve)
        if (!(entry instanceof Receive)) {
          return void Promise.resolve(entry).then(win, combinator === 'race' ? winWith(reject) : reject)
        }
        // A tick later, like the others, so that the first of several settled entries wins.
        void Promise.resolve().then(() => {
          if (isDecided) return
          subscriptions.push([entry, win])
          entry.subscribe(win)
        })
      }),
  )
}
