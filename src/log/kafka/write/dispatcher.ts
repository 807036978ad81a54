import type { Place } from '../../log.js'
import type { Broker } from '../net/broker.js'
import type { Cluster } from '../net/cluster.js'
import type { Connection } from '../net/connection.js'
import { Patience } from '../net/patience.js'
import { afterDoubt, asFault, closedFault, Code, Fault } from '../protocol/faults.js'
import { produce } from '../protocol/produce.js'

const REQUEST_BYTES_MAX = 4 * 1024 * 1024
/** After any other fault that may pass, the batch may be in the log. */
const SURELY_UNWRITTEN = new Set<number>([Code.NOT_CONNECTED, Code.NOT_ENOUGH_REPLICAS, Code.CONCURRENT_TRANSACTIONS])

/** One encoded batch on its way. Every try sends the same bytes, which is how the broker knows a repeat. */
export class Parcel {
  readonly place: Place
  readonly batch: Buffer
  readonly transactionalId: string | null
  /** By `performance.now()`. */
  readonly deadline: number
  readonly done: (outcome: number | Fault, parcel: Parcel) => void
  /** Some try went unanswered. It may have been written, or may still be. */
  inDoubt = false
  lastFault: Fault | undefined
  /** No further try is made. */
  withdrawn = false
  patience: Patience | undefined

  constructor(place: Place, batch: Buffer, transactionalId: string | null, deadline: number, done: Parcel['done']) {
    this.place = place
    this.batch = batch
    this.transactionalId = transactionalId
    this.deadline = deadline
    this.done = done
  }
}

interface Outlet {
  readonly leader: Broker
  readonly sockets: readonly Connection[]
  waiting: Parcel[]
}

/** Gets parcels to their leaders. Those sent in one turn, or while the sockets are busy, share a request. */
export class Dispatcher {
  readonly #cluster: Cluster
  readonly #lane: string
  readonly #socketsPerBroker: number
  readonly #outlets = new Map<Broker, Outlet>()
  #flushDue = false

  /** With a second socket, a request that waits on a slow replica or disk does not hold up all the others. */
  constructor(cluster: Cluster, lane: string, socketsPerBroker = 2) {
    this.#cluster = cluster
    this.#lane = lane
    this.#socketsPerBroker = socketsPerBroker
  }

  send(parcel: Parcel): void {
    const leader = this.#cluster.knownLeader(parcel.place)
    if (leader) return this.#enqueue(leader, parcel)
    this.#cluster.locate(parcel.place).then(
      (found) => this.#enqueue(found.leader, parcel),
      (error: unknown) => this.#retry(parcel, asFault(error)),
    )
  }

  #enqueue(leader: Broker, parcel: Parcel): void {
    let outlet = this.#outlets.get(leader)
    if (!outlet) {
      const sockets = Array.from({ length: this.#socketsPerBroker }, (_, index) =>
        leader.lane(`${this.#lane} ${index}`),
      )
      this.#outlets.set(leader, (outlet = { leader, sockets, waiting: [] }))
    }
    outlet.waiting.push(parcel)
    this.#flushSoon()
  }

  #flushSoon(): void {
    if (this.#flushDue) return
    this.#flushDue = true
    setImmediate(this.#flush)
  }

  readonly #flush = (): void => {
    this.#flushDue = false
    for (const outlet of this.#outlets.values()) {
      for (const socket of outlet.sockets) {
        if (outlet.waiting.length > 0 && !socket.busy) this.#request(outlet, socket)
      }
    }
  }

  #request(outlet: Outlet, socket: Connection): void {
    const parcels = takeLoad(outlet)
    if (parcels.length === 0) return
    socket.send(produce(parcels[0]!.transactionalId, parcels), 0, (reply) => {
      parcels.forEach((parcel, index) => {
        const outcome = reply instanceof Fault ? reply : reply[index]!
        if (typeof outcome === 'number') parcel.done(outcome, parcel)
        else this.#rejected(outlet.leader, parcel, outcome)
      })
      if (outlet.waiting.length > 0) this.#flushSoon()
    })
  }

  #rejected(leader: Broker, parcel: Parcel, fault: Fault): void {
    if (fault.code === Code.INVALID_TXN_STATE && parcel.transactionalId === null) {
      // The marker of this producer's last transaction has not reached the partition yet.
      return this.#retry(parcel, new Fault(Code.CONCURRENT_TRANSACTIONS))
    }
    if (fault.kind === 'unavailable' && !SURELY_UNWRITTEN.has(fault.code)) parcel.inDoubt = true
    if (fault.kind === 'corrupt') return this.#retry(parcel, new Fault(Code.INVALID_RECORD, fault.message))
    this.#retry(parcel, this.#cluster.blame(leader, parcel.place, fault))
  }

  #retry(parcel: Parcel, fault: Fault): void {
    if (this.#cluster.closed) return parcel.done(closedFault(), parcel)
    if (parcel.withdrawn) return
    parcel.lastFault = fault
    parcel.patience ??= new Patience(parcel.deadline)
    const pauseMs = parcel.patience.pauseAfter(fault)
    if (pauseMs === undefined) return parcel.done(parcel.inDoubt ? afterDoubt(fault) : fault, parcel)
    this.#cluster.debug({ ...parcel.place, error: fault.message }, 'Trying again to append')
    void this.#cluster.pause(pauseMs).then(() => this.send(parcel))
  }
}

/** A request has one transactional id, and one batch for each place. */
function takeLoad(outlet: Outlet): Parcel[] {
  const load: Parcel[] = []
  const left: Parcel[] = []
  let size = 0
  for (const parcel of outlet.waiting) {
    if (parcel.withdrawn) continue
    const { topic, partition } = parcel.place
    const fits =
      load.length === 0 ||
      (parcel.transactionalId === load[0]!.transactionalId &&
        size + parcel.batch.length <= REQUEST_BYTES_MAX &&
        !load.some(({ place }) => place.partition === partition && place.topic === topic))
    if (fits) {
      load.push(parcel)
      size += parcel.batch.length
    } else {
      left.push(parcel)
    }
  }
  outlet.waiting = left
  return load
}
