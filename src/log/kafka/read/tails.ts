import type { Follower, Page, Place, Subscription } from '../../log.js'
import type { Broker } from '../net/broker.js'
import type { Cluster } from '../net/cluster.js'
import { Patience } from '../net/patience.js'
import { asFault, Code, explain, Fault, intentAt } from '../protocol/faults.js'
import type { Fetched } from '../protocol/fetch.js'
import { decodePage } from '../records/decode-page.js'
import { Poller, type Polled } from './poller.js'
import { checkOffset } from './reads.js'

/** Every subscription of one log. */
export class Tails {
  readonly cluster: Cluster
  readonly #pollers = new Map<Broker, Poller[]>()
  readonly #onBrokenFollower: (error: unknown) => void

  constructor(cluster: Cluster, onBrokenFollower: (error: unknown) => void) {
    this.cluster = cluster
    this.#onBrokenFollower = onBrokenFollower
  }

  follow(place: Place, offset: number, follower: Follower): Subscription {
    const tail = new Tail(this, { ...place }, offset, follower)
    void tail.attach()
    return { stop: () => tail.stop() }
  }

  /** A fetch names a place once, so a second subscription to the same place goes to a second poller. */
  pollerFor(leader: Broker, place: Place): Poller {
    const pollers = this.#pollers.get(leader) ?? []
    this.#pollers.set(leader, pollers)
    let poller = pollers.find((candidate) => !candidate.has(place))
    if (!poller) pollers.push((poller = new Poller(leader, `polls ${pollers.length}`)))
    return poller
  }

  /** A throw from here would unwind into the socket that other subscriptions share. */
  report(follower: Follower, error: unknown): void {
    try {
      follower.onError(error)
    } catch (thrown) {
      this.#onBrokenFollower(thrown)
    }
  }
}

/** One subscription: it finds its leader's poller, and finds it again after a fault. */
class Tail implements Polled {
  readonly place: Place
  offset: number
  held = false
  readonly #tails: Tails
  readonly #follower: Follower
  #attached: { leader: Broker; poller: Poller } | undefined
  #topicId: string | undefined
  #patience: Patience | undefined
  #stopped = false

  constructor(tails: Tails, place: Place, offset: number, follower: Follower) {
    this.#tails = tails
    this.place = place
    this.offset = offset
    this.#follower = follower
  }

  get #ended(): boolean {
    return this.#stopped || this.#tails.cluster.closed
  }

  stop(): void {
    this.#stopped = true
    this.#detach()
  }

  async attach(): Promise<void> {
    if (this.#ended) return
    try {
      const { leader, topicId } = await this.#tails.cluster.locate(this.place)
      checkOffset(this.offset)
      if (this.#ended) return
      if (topicId !== (this.#topicId ??= topicId)) {
        return this.#giveUp(new Fault(Code.UNKNOWN_TOPIC_OR_PARTITION, 'it was deleted, and another has its name'))
      }
      this.#attached = { leader, poller: this.#tails.pollerFor(leader, this.place) }
      this.#attached.poller.add(this)
    } catch (error) {
      this.onFault(asFault(error))
    }
  }

  onFault(fault: Fault): void {
    const { cluster } = this.#tails
    if (this.#attached) fault = cluster.blame(this.#attached.leader, this.place, fault)
    this.#detach()
    if (this.#ended) return
    const pauseMs = (this.#patience ??= new Patience(Infinity)).pauseAfter(fault)
    if (pauseMs === undefined) return this.#giveUp(fault)
    cluster.debug({ ...this.place, error: fault.message }, 'Trying again to follow')
    void cluster.pause(pauseMs).then(() => this.attach())
  }

  onFetched(fetched: Fetched): void {
    this.#patience = undefined
    if (fetched.batches.length === 0) return
    try {
      const page = decodePage(fetched, this.offset)
      const work = page instanceof Promise ? page.then((expanded) => this.#hand(expanded)) : this.#hand(page)
      if (typeof work?.then === 'function') this.#holdFor(work)
    } catch (error) {
      this.#giveUp(error)
    }
  }

  #hand(page: Page): void | Promise<void> {
    if (this.#ended || page.next === this.offset) return
    this.offset = page.next
    return this.#follower.onPage(page)
  }

  #holdFor(work: Promise<void>): void {
    this.held = true
    work.then(
      () => {
        this.held = false
        this.#attached?.poller.wake()
      },
      (error: unknown) => this.#giveUp(error),
    )
  }

  #giveUp(error: unknown): void {
    const isAwaited = !this.#ended
    this.stop()
    if (!isAwaited) return
    const intent = intentAt(`follow from offset ${this.offset} of`, this.place, 'Read')
    this.#tails.report(this.#follower, error instanceof Fault ? explain(error, intent) : error)
  }

  #detach(): void {
    this.#attached?.poller.remove(this)
    this.#attached = undefined
  }
}
