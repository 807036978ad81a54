import { v7 as uuidV7 } from 'uuid'
import { toError } from '../codec/failure.js'
import type { OutgoingRecord } from '../codec/message.js'
import type { QueueAddress, ReplyBody, Start } from '../core/commands.js'
import { checkId, checkInteger, checkOptions, checkTopic } from '../core/validate.js'
import type { Log } from '../log/log.js'
import { within } from '../runtime/pump.js'
import { Directory } from '../runtime/queue/directory.js'
import { addressOf, toStart, type AddressOptions, type StartOptions } from '../runtime/queue/starts.js'
import { isDefinition, type Definition, type InputThen } from '../workflow/definition.js'
import { Client } from './client.js'
import { RunHandle, unwrapResult, type Handle, type Reach, type StartedHandle } from './handle.js'
import { closedError, rethrowPublicly } from './log-errors.js'
import { Producer } from './producer.js'
import { PARTITIONS_MAX, toTopicConfig, type ConnectOptions, type Settings } from './settings.js'
import { launchWorker, type Worker, type WorkerOptions } from './worker.js'

const FLUSH_MS = 5000

type StartArguments<Input> = InputThen<NoInfer<Input>, StartOptions>

interface Launch {
  readonly address: QueueAddress
  readonly id: string
  readonly start: Start
}

/** A connection to a domain: a client of all its queues, and the host of any workers. */
export class App {
  readonly #settings: Settings
  readonly #log: Log
  readonly #directory: Directory
  readonly #reach: Reach
  readonly #producer: Producer
  readonly #workers = new Set<Promise<Worker | undefined>>()
  #closed: Promise<void> | undefined

  /** @internal Use `connect`. */
  constructor(settings: Settings, log: Log) {
    this.#settings = settings
    this.#log = log
    this.#directory = new Directory(log, settings)
    this.#reach = { client: new Client(log, this.#directory, settings.logger), payloads: settings.payloads }
    this.#producer = new Producer(log, this.#directory, settings.maxPayload)
  }

  /**
   * Starts a worker, and resolves once it has joined its queue and serves its first share.
   *
   * @example
   * await app.worker({ register: [checkout, charge] })
   */
  async worker(options: WorkerOptions = {}): Promise<Worker> {
    if (this.#closed) throw closedError()
    const launching = launchWorker(options, this.#settings, this.#log, this.#directory)
    this.#workers.add(
      launching.then(
        ({ worker }) => worker,
        () => undefined,
      ),
    )
    const { worker, started } = await launching.catch(rethrowPublicly)
    try {
      await started
      if (this.#closed) throw closedError()
    } catch (error) {
      await worker.stop()
      rethrowPublicly(error)
    }
    return worker
  }

  /**
   * Starts a workflow, or an activity as a job, and resolves once its owner has accepted it.
   *
   * @example
   * const run = await app.start(checkout, order, { id: order.id })
   */
  start<Input, Output>(
    definition: Definition<Input, Output>,
    ...rest: StartArguments<Input>
  ): Promise<StartedHandle<Output>>
  start<Output = unknown>(name: string, input?: unknown, options?: StartOptions): Promise<StartedHandle<Output>>
  async start(target: Definition | string, input?: unknown, options?: StartOptions): Promise<StartedHandle> {
    const launch = this.#prepare(target, input, options, 'started')
    return this.#toHandle(launch, await this.#reach.client.ask(launch.address, launch.id, launch.start))
  }

  /** `start`, then the result. */
  execute<Input, Output>(definition: Definition<Input, Output>, ...rest: StartArguments<Input>): Promise<Output>
  execute<Output = unknown>(name: string, input?: unknown, options?: StartOptions): Promise<Output>
  async execute(target: Definition | string, input?: unknown, options?: StartOptions): Promise<unknown> {
    const launch = this.#prepare(target, input, options, 'result')
    const reply = await this.#reach.client.ask(launch.address, launch.id, launch.start)
    // A quick run is answered once, with its result.
    return reply.type === 'result' ? unwrapResult(reply, this.#reach.payloads) : this.#toHandle(launch, reply).result()
  }

  /** Resolves once Kafka has the start, even with no worker up. `ifOpen` and `ifClosed` default to `'attach'`. */
  enqueue<Input>(definition: Definition<Input>, ...rest: StartArguments<Input>): Promise<{ id: string }>
  enqueue(name: string, input?: unknown, options?: StartOptions): Promise<{ id: string }>
  async enqueue(target: Definition | string, input?: unknown, options?: StartOptions): Promise<{ id: string }> {
    const { address, id, start } = this.#prepare(target, input, options, 'none')
    await this.#reach.client.tell(address, id, start)
    return { id }
  }

  /** A handle of the id's latest run. */
  handle<Output = unknown>(id: string, options?: AddressOptions): Handle<Output>
  handle<Output>(definition: Definition<never, Output>, id: string, options?: AddressOptions): Handle<Output>
  handle(first: Definition | string, second?: string | AddressOptions, third?: AddressOptions): Handle {
    const [target, id, options = {}] = isDefinition(first)
      ? [first, second, third]
      : [undefined, first, second as AddressOptions]
    checkOptions(options, ['queue', 'domain'], 'The options of a handle')
    return new RunHandle(this.#reach, addressOf(options, target, this.#settings.home), checkId(id, 'The id'))
  }

  /**
   * Writes to a topic of yours.
   *
   * @example
   * await app.produce('orders', { key: order.id, value: order })
   */
  async produce(topic: string, records: OutgoingRecord | readonly OutgoingRecord[]): Promise<void> {
    await this.#producer.produce(topic, [records].flat()).catch(rethrowPublicly)
  }

  /** Creates a topic of yours, unless it exists. `config` holds Kafka's settings for it. */
  async createTopic(
    topic: string,
    options: { partitions?: number; config?: ConnectOptions['topicConfig'] } = {},
  ): Promise<void> {
    checkOptions(options, ['partitions', 'config'], 'The options of createTopic')
    checkTopic(topic, 'The topic')
    const partitions = checkInteger(options.partitions ?? 1, 1, PARTITIONS_MAX, 'partitions')
    await this.#log
      .createTopics([{ name: topic, partitions, settings: toTopicConfig(options.config) }])
      .catch(rethrowPublicly)
  }

  /** Stops its workers and rejects the calls that still wait. The process can then exit by itself. */
  close(): Promise<void> {
    return (this.#closed ??= this.#close())
  }

  async #close(): Promise<void> {
    const { client } = this.#reach
    await Promise.all([...this.#workers].map(async (worker) => (await worker)?.stop()))
    await within(FLUSH_MS, client.flush())
    client.close()
    await this.#log.close()
  }

  #prepare(target: Definition | string, input: unknown, options: StartOptions = {}, reply: Start['reply']): Launch {
    const start = toStart(
      target,
      input,
      options,
      { reply, fresh: options?.id === undefined, source: null },
      this.#settings,
    )
    // Ids that grow with time are the cheapest to index.
    const id = options.id === undefined ? uuidV7() : checkId(options.id, 'id')
    return { address: addressOf(options, target, this.#settings.home), id, start }
  }

  #toHandle({ address, id, start }: Launch, reply: ReplyBody): StartedHandle {
    const { verdict } = reply as Extract<ReplyBody, { type: 'accepted' }>
    if (verdict?.failure) throw toError(verdict.failure, this.#reach.payloads)
    return new RunHandle(this.#reach, address, id, verdict?.runId ?? start.runId, !verdict) as StartedHandle
  }
}
