import { toError } from '../codec/failure.js'
import type { PayloadCodec } from '../codec/payload.js'
import type { Description, QueueAddress, Read, ReplyBody } from '../core/commands.js'
import type { Duration } from '../core/duration.js'
import type { Event } from '../core/events.js'
import { checkDuration, checkOptions } from '../core/validate.js'
import { signalName, type InputThen, type Signal } from '../workflow/definition.js'
import type { Client } from './client.js'
import { toDescription, toHistory, type HistoryEvent, type RunDescription } from './views.js'

/** A way to reach a run. All but `signal` throw `NotFoundError` for an unknown id. */
export interface Handle<Output = unknown> {
  readonly id: string
  /** Waits, through `blocked` too, and throws the run's own error. It has no timeout unless given one. */
  result(options?: { timeout?: Duration }): Promise<Output>
  /** Resolves once Kafka has the signal. If the id has no run yet, the signal is held for one. */
  signal<Value>(
    signal: Signal<Value> | string,
    ...value: InputThen<NoInfer<Value>, Record<string, never>>
  ): Promise<void>
  describe(): Promise<RunDescription>
  history(): Promise<HistoryEvent[]>
}

/** `result` gives the outcome of this very run, even if the id has since been used again. */
export interface StartedHandle<Output = unknown> extends Handle<Output> {
  readonly runId: string
  /** `false` if the start attached to a run that was already there. */
  readonly created: boolean
}

export interface Reach {
  readonly client: Client
  readonly payloads: PayloadCodec
}

/** Gives a result's value, and throws its failure. */
export function unwrapResult(reply: ReplyBody, payloads: PayloadCodec): unknown {
  const { result, failure } = reply as Extract<ReplyBody, { type: 'result' }>
  if (failure) throw toError(failure, payloads)
  return payloads.decode(result!)
}

export class RunHandle<Output> implements Handle<Output> {
  readonly #reach: Reach
  readonly #address: QueueAddress

  constructor(
    reach: Reach,
    address: QueueAddress,
    readonly id: string,
    readonly runId?: string,
    readonly created?: boolean,
  ) {
    this.#reach = reach
    this.#address = address
  }

  async result(options: { timeout?: Duration } = {}): Promise<Output> {
    checkOptions(options, ['timeout'], 'The options of result')
    const timeoutMs = options.timeout === undefined ? Infinity : checkDuration(options.timeout, 'timeout')
    const reply = await this.#read('result', this.runId ?? null, 1, timeoutMs)
    return unwrapResult(reply, this.#reach.payloads) as Output
  }

  async signal(signal: Signal | string, value?: unknown, options: object = {}): Promise<void> {
    checkOptions(options, [], 'The options of signal')
    const { client, payloads } = this.#reach
    const name = signalName(signal)
    const bytes = payloads.encode(value, `The value of signal "${name}"`)
    await client.tell(this.#address, this.id, {
      type: 'signal',
      name,
      value: bytes,
      parkAs: `signals:${client.nextCommandId}`,
      source: null,
    })
  }

  async describe(): Promise<RunDescription> {
    const found = (await this.#read('description', this.runId ?? null, 1)) as Description
    return toDescription(this.id, this.#address.queue, found, this.#reach.payloads)
  }

  async history(): Promise<HistoryEvent[]> {
    const events: Event[] = []
    let runId = this.runId ?? null
    // The length at the first page, so that a run that keeps growing is not chased.
    for (let count = Infinity; events.length < count;) {
      const page = (await this.#read('history', runId, events.length + 1)) as Extract<
        ReplyBody,
        { type: 'historyPage' }
      >
      count = Math.min(count, page.eventCount)
      runId = page.runId
      for (const event of page.events.list) events.push(event)
    }
    return toHistory(events, this.#reach.payloads)
  }

  async #read(what: Read['what'], runId: string | null, fromSeq: number, timeoutMs?: number): Promise<ReplyBody> {
    const { client, payloads } = this.#reach
    const reply = await client.ask(this.#address, this.id, { type: 'read', what, runId, fromSeq }, timeoutMs)
    if (reply.type === 'result' && reply.failure) throw toError(reply.failure, payloads)
    return reply
  }
}
