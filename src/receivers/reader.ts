import type { Services } from '../activity/services.js'
import { toError, toFailure } from '../codec/failure.js'
import type { Command } from '../core/commands.js'
import type { Log, LogRecord, Page, Place, Subscription } from '../log/log.js'
import { backoffMs, nextTurn, pause } from '../runtime/pump.js'
import type { Directory, Queue } from '../runtime/queue/directory.js'
import { InboxWriter } from '../runtime/queue/inbox-writer.js'
import { parkRecord } from '../runtime/queue/parking.js'
import type { Incarnation } from './incarnation.js'
import type { Delivery, Route } from './route.js'

const RECORDS_PER_TURN = 500

/** What the readers of one receiver share. */
export interface Reading {
  readonly log: Log
  readonly directory: Directory
  readonly services: Services
  readonly route: Route
  readonly home: Queue
  readonly counts: { skipped: number; parked: number }
  /** Looks at the topic again. A re-created one ends its readers. */
  refresh(): Promise<void>
}

/** Reads one source partition, and turns each record into one command whose position is the record's offset. */
export class Reader {
  readonly place: Place
  /** Kafka has the commands of all records before this. */
  offset: number | undefined
  problem: Error | undefined
  readonly #reading: Reading
  readonly #incarnation: Incarnation
  readonly #writer: InboxWriter
  readonly #lifetime = new AbortController()
  #subscription: Subscription | undefined
  #failures = 0

  constructor(reading: Reading, incarnation: Incarnation, partition: number) {
    const { log, route, home, services } = reading
    this.place = { topic: route.topic, partition }
    this.#reading = reading
    this.#incarnation = incarnation
    const { domain, queue } = services.address
    const header = { sender: `receiver/${domain}.${queue}/${route.name}/${incarnation.id}/${partition}`, client: null }
    const onError = (err: unknown) =>
      services.logger.warn({ receiver: route.name, err }, 'Commands were not sent; trying again')
    this.#writer = new InboxWriter(log, home, {
      header: () => header,
      retry: { signal: this.#lifetime.signal, onError },
    })
    void this.#start()
  }

  stop(): void {
    this.#lifetime.abort()
    this.#subscription?.stop()
  }

  async #start(): Promise<void> {
    try {
      const offset = await this.#findStart()
      if (this.#lifetime.signal.aborted) return
      this.offset = offset
      this.problem = undefined
      this.#subscription = this.#reading.log.follow(this.place, offset, {
        onPage: (page) => this.#take(page),
        onError: (error) => void this.#recover(error),
      })
    } catch (error) {
      await this.#recover(error)
    }
  }

  async #recover(error: unknown): Promise<void> {
    const { signal } = this.#lifetime
    await this.#reading.refresh().catch(() => {})
    if (signal.aborted) return
    this.problem = error as Error
    const { route, services } = this.#reading
    services.logger.error({ receiver: route.name, ...this.place, err: error }, 'A source cannot be read; trying again')
    await pause(backoffMs(++this.#failures), signal)
    if (!signal.aborted) await this.#start()
  }

  /** Starting too early is always safe, since the marks drop what has been taken. */
  async #findStart(): Promise<number> {
    const { log, route, services } = this.#reading
    const { topic, partition } = this.place
    const [{ start, end }, offsets] = await Promise.all([
      log.bounds(this.place),
      log.committedOffsets(route.group, topic),
    ])
    // Kafka's own tools move offsets without metadata.
    const committed = offsets.find(
      (each) => each.partition === partition && [this.#incarnation.id, ''].includes(each.metadata),
    )
    const known = this.offset ?? committed?.offset ?? 0
    const wanted = Math.max(known > end ? 0 : known, this.#incarnation.begin[partition] ?? 0)
    if (wanted < start && !route.isOwn) {
      services.logger.error(
        { receiver: route.name, topic, partition, from: wanted, to: start },
        "Records were deleted from the source before this receiver's group had read them. Raise the topic's retention",
      )
    }
    return Math.max(wanted, start)
  }

  async #take({ records, next }: Page): Promise<void> {
    // A fetch names its topic, so only asking afterwards shows that these offsets belong to this incarnation.
    if (records.length > 0) await this.#reading.refresh()
    for (let from = 0; from < records.length; from += RECORDS_PER_TURN * 8) {
      const commands: Command[] = []
      for (const record of records.slice(from, from + RECORDS_PER_TURN * 8)) {
        if (commands.length % RECORDS_PER_TURN === RECORDS_PER_TURN - 1) await nextTurn()
        if (this.#lifetime.signal.aborted) return
        const command = await this.#toCommand(record)
        if (command) commands.push(command)
        else this.#reading.counts.skipped++
      }
      await this.#send(commands)
    }
    if (!this.#lifetime.signal.aborted) this.offset = next
    this.#failures = 0
  }

  async #toCommand(record: LogRecord): Promise<Command | undefined> {
    const { route, services, counts } = this.#reading
    const source = { ...this.place, offset: record.offset }
    const recordId = `${route.name.replace('.', '')}:${source.topic}-${source.partition}-${source.offset}${this.#incarnation.idSuffix}`
    let delivery: Delivery | undefined
    try {
      delivery = await route.deliver(record, source, recordId)
    } catch (error) {
      counts.parked++
      const failure = toFailure(error, services.payloads)
      const err = toError(failure, services.payloads)
      services.logger.warn({ receiver: route.name, id: recordId, err }, 'A record is parked')
      const body = parkRecord(route.name, record, source, failure, services)
      delivery = { id: recordId, to: route.home, body }
    }
    return (
      delivery && {
        position: record.offset,
        id: delivery.id,
        forwardTo: route.isForwarded ? delivery.to : null,
        replyTo: null,
        body: delivery.body,
      }
    )
  }

  #send(commands: Command[]): Promise<void> {
    const { route, home } = this.#reading
    const fixedOwner = route.isForwarded ? this.place.partition % home.partitions : undefined
    return new Promise((resolve, reject) => {
      let unsent = commands.length
      if (unsent === 0) resolve()
      const receipt = { onSent: () => void (--unsent === 0 && resolve()), onFailed: reject }
      for (const command of commands) this.#writer.send(command, receipt, fixedOwner)
    })
  }
}
