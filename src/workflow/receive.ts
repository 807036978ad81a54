import type { Schema } from '../codec/schema.js'
import type { Execution } from './execution.js'
import { abortError } from './waits.js'

interface Interest {
  resolve(value: unknown): void
  reject(error: unknown): void
}

/** A promise that does nothing until something asks for its outcome. */
export abstract class Lazy implements Promise<never> {
  readonly [Symbol.toStringTag] = 'Promise'
  #promise: Promise<never> | undefined

  abstract subscribe(interest: Interest): void

  // oxlint-disable-next-line unicorn/no-thenable
  then<A, B>(
    onValue?: ((value: never) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ) {
    this.#promise ??= new Promise((resolve, reject) => this.subscribe({ resolve, reject }))
    return this.#promise.then(onValue, onError)
  }

  catch<B>(onError?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<B> {
    return this.then<never, B>(undefined, onError)
  }

  finally(onSettled?: (() => void) | null): Promise<never> {
    return this.then<never, never>().finally(onSettled)
  }
}

export interface ReceiveRequest {
  readonly name: string
  readonly schema: Schema | undefined
  readonly until: number | null
  readonly abortSignal: AbortSignal | undefined
}

/** What `ctx.receive` returns. It waits only while something is interested, so a lost race takes no signal. */
export class Receive extends Lazy {
  readonly #execution: Execution
  readonly #request: ReceiveRequest
  #interests: Interest[] = []
  #waitStep: number | null = null
  #outcome: ((interest: Interest) => void) | undefined

  constructor(execution: Execution, request: ReceiveRequest) {
    super()
    this.#execution = execution
    this.#request = request
  }

  subscribe(interest: Interest): void {
    if (this.#outcome) return this.#outcome(interest)
    const execution = this.#execution
    const { name, until, abortSignal } = this.#request
    if (!execution.mayAct()) return
    this.#interests.push(interest)
    if (this.#waitStep !== null) return
    if (abortSignal?.aborted) return this.#fail(abortError(abortSignal))
    const line = execution.messages.line(name)
    while (line.values.length > 0) if (this.offer(line.values.shift()!)) return
    const step = (this.#waitStep = execution.nextStep)
    execution.issue({ type: 'signalAwaited', at: 0, step, name, until })
    const reject = (error: unknown) => this.#fail(error)
    execution.waits.add(step, { resolve: () => this.#resolve(undefined), reject, onCancel: 'end' }, abortSignal)
    line.receives.push(this)
  }

  unsubscribe(interest: Interest): void {
    this.#interests = this.#interests.filter((each) => each !== interest)
    if (this.#interests.length > 0 || this.#waitStep === null || !this.#execution.mayAct()) return
    this.#execution.waits.end(this.#waitStep)
    this.#stopWaiting()
  }

  /** Gives `false` if the signal fails its schema, and this goes on waiting. */
  offer(bytes: Buffer): boolean {
    const taken = this.#execution.messages.take(this.#request, bytes, this.#waitStep)
    if (taken) this.#resolve(taken.value)
    return taken !== undefined
  }

  #resolve(value: unknown): void {
    this.#settle((interest) => interest.resolve(value))
  }

  #fail(error: unknown): void {
    this.#settle((interest) => interest.reject(error))
  }

  #settle(outcome: (interest: Interest) => void): void {
    this.#stopWaiting()
    this.#outcome = outcome
    for (const interest of this.#interests.splice(0)) outcome(interest)
  }

  #stopWaiting(): void {
    if (this.#waitStep === null) return
    const { receives } = this.#execution.messages.line(this.#request.name)
    receives.splice(receives.indexOf(this), 1)
    this.#execution.waits.take(this.#waitStep)
    this.#waitStep = null
  }
}

/** Rewrites the entries of a race so that only its winner settles, and the receives among the losers stop at once. */
export function gateReceives(entries: unknown[], combinator: 'race' | 'any'): unknown[] {
  if (!entries.some((entry) => entry instanceof Receive)) return entries
  const subscriptions: [Receive, Interest][] = []
  let isDecided = false
  const winWith = (settle: (outcome: unknown) => void) => (outcome: unknown) => {
    if (isDecided) return
    isDecided = true
    for (const [receive, interest] of subscriptions) receive.unsubscribe(interest)
    settle(outcome)
  }
  return entries.map(
    (entry) =>
      new Promise((resolve, reject) => {
        const interest = { resolve: winWith(resolve), reject: combinator === 'race' ? winWith(reject) : reject }
        if (!(entry instanceof Receive)) return void Promise.resolve(entry).then(interest.resolve, interest.reject)
        // A tick later, like the others, so that the first of several settled entries wins.
        void Promise.resolve().then(() => {
          if (isDecided) return
          subscriptions.push([entry, interest])
          entry.subscribe(interest)
        })
      }),
  )
}
