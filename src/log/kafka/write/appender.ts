import { PATIENCE_MS, type NewRecord, type Place } from '../../log.js'
import type { Cluster } from '../net/cluster.js'
import { PlaceMap } from '../place-map.js'
import { asFault, Code, explain, intentAt, type Fault } from '../protocol/faults.js'
import { initProducerId, type Producer } from '../protocol/transactions.js'
import { encodeBatch, roughSize, sequenceAfter } from '../records/encode-batch.js'
import { Dispatcher, Parcel } from './dispatcher.js'

/** Appends that wait for the same place share a batch up to this size, well under Kafka's default limit. */
const SHARED_BATCH_BYTES = 256 * 1024
const EPOCH_MAX = 32_766

interface Append {
  readonly records: readonly NewRecord[]
  readonly size: number
  readonly bulk: boolean
  readonly deadline: number
  readonly resolve: (offset: number) => void
  readonly reject: (error: unknown) => void
  /** It was in a shared batch that was refused, perhaps for another's records. */
  alone: boolean
}

interface Stream {
  readonly place: Place
  waiting: Append[]
  sending: boolean
  producer: Producer | undefined
  sequence: number
  /** The id whose epochs this place has used up. */
  spentId: bigint | undefined
}

/** An idempotent producer, with one batch in flight for each place. */
export class Appender {
  readonly #cluster: Cluster
  readonly #ordinary: Dispatcher
  readonly #bulk: Dispatcher
  readonly #streams = new PlaceMap<Stream>()
  #producer: Producer | undefined
  #initializing: Promise<Producer> | undefined

  constructor(cluster: Cluster) {
    this.#cluster = cluster
    this.#ordinary = new Dispatcher(cluster, 'appends')
    this.#bulk = new Dispatcher(cluster, 'bulk appends')
  }

  append(place: Place, records: readonly NewRecord[], bulk: boolean): Promise<number> {
    return new Promise((resolve, reject) => {
      let stream = this.#streams.get(place)
      if (!stream) {
        stream = {
          place: { ...place },
          waiting: [],
          sending: false,
          producer: undefined,
          sequence: 0,
          spentId: undefined,
        }
        this.#streams.set(place, stream)
      }
      const deadline = performance.now() + PATIENCE_MS
      stream.waiting.push({
        records: records.slice(),
        size: roughSize(records),
        bulk,
        deadline,
        resolve,
        reject,
        alone: records.length === 0,
      })
      this.#advance(stream)
    })
  }

  #advance(stream: Stream): void {
    while (!stream.sending && stream.waiting.length > 0) {
      const { producer } = stream
      if (!producer) return void this.#identify(stream)
      const appends = takeBatch(stream.waiting)
      try {
        this.#send(stream, producer, appends)
      } catch (error) {
        this.#reject(stream, appends, asFault(error))
      }
    }
  }

  #send(stream: Stream, producer: Producer, appends: Append[]): void {
    const first = appends[0]!
    const records = appends.length === 1 ? first.records : appends.flatMap((append) => append.records)
    const batch = encodeBatch(records, {
      producer,
      sequence: stream.sequence,
      transactional: false,
      timestamp: Date.now(),
    })
    const parcel = new Parcel(stream.place, batch, null, first.deadline, (outcome) => {
      stream.sending = false
      if (typeof outcome === 'number') {
        stream.sequence = sequenceAfter(stream.sequence, records.length)
        for (const append of appends) {
          append.resolve(outcome)
          outcome += append.records.length
        }
      } else {
        this.#recover(stream, producer, appends, outcome)
      }
      this.#advance(stream)
    })
    stream.sending = true
    const dispatcher = first.bulk ? this.#bulk : this.#ordinary
    dispatcher.send(parcel)
  }

  #recover(stream: Stream, producer: Producer, appends: Append[], fault: Fault): void {
    // The broker has lost track of the sequence, as it does when a topic is re-created. Nothing was written.
    const isForgotten =
      stream.sequence !== 0 &&
      (fault.code === Code.OUT_OF_ORDER_SEQUENCE_NUMBER || fault.code === Code.UNKNOWN_PRODUCER_ID)

    // Under a new epoch, no later batch is taken for a repeat of this one, and no stray copy of this one lands after it.
    stream.sequence = 0
    if (producer.epoch < EPOCH_MAX) {
      stream.producer = { id: producer.id, epoch: producer.epoch + 1 }
    } else {
      stream.producer = undefined
      stream.spentId = producer.id
    }

    if (isForgotten) stream.waiting = appends.concat(stream.waiting)
    else this.#reject(stream, appends, fault)
  }

  #reject(stream: Stream, appends: Append[], fault: Fault): void {
    if (fault.kind === 'refused' && appends.length > 1) {
      for (const append of appends) append.alone = true
      stream.waiting = appends.concat(stream.waiting)
      return
    }
    const error = explain(fault, intentAt('append to', stream.place, 'Write'))
    const now = performance.now()
    const overdue = stream.waiting.filter(({ deadline }) => fault.kind === 'unavailable' && deadline <= now)
    for (const append of appends.concat(stream.waiting.splice(0, overdue.length))) append.reject(error)
  }

  async #identify(stream: Stream): Promise<void> {
    stream.sending = true
    try {
      if (this.#producer?.id === stream.spentId) this.#producer = undefined
      const intent = intentAt('append to', stream.place, 'Write')
      stream.producer = this.#producer ??= await this.#cluster.persist(intent, () => this.#askForId())
    } catch (error) {
      for (const append of stream.waiting.splice(0)) append.reject(error)
    }
    stream.sending = false
    this.#advance(stream)
  }

  #askForId(): Promise<Producer> {
    this.#initializing ??= this.#cluster.askAny(initProducerId(null)).finally(() => (this.#initializing = undefined))
    return this.#initializing
  }
}

function takeBatch(waiting: Append[]): Append[] {
  const first = waiting[0]!
  let count = 1
  if (waiting.length > 1 && !first.alone) {
    for (let size = first.size; count < waiting.length; count++) {
      const append = waiting[count]!
      size += append.size
      if (append.alone || append.bulk !== first.bulk || size > SHARED_BATCH_BYTES) break
    }
  }
  return waiting.splice(0, count)
}
