import { LogError, type Follower, type Page, type Place, type Subscription } from '../log.js'
import type { Broker } from './broker.js'
import { keys } from './layout.js'
import type { Cancel } from './platform.js'

const RETRY_MS = 500

export class LocalSubscription implements Subscription {
  readonly #broker: Broker
  readonly #place: Place
  readonly #follower: Follower
  readonly #onStop: () => void
  #offset: number
  #unwatch: Cancel | undefined
  /** While it is busy, a read is already due, so a wake-up can be ignored. */
  #state: 'busy' | 'waiting' | 'stopped' = 'busy'

  constructor(broker: Broker, place: Place, offset: number, follower: Follower, onStop: () => void) {
    this.#broker = broker
    this.#place = place
    this.#offset = offset
    this.#follower = follower
    this.#onStop = onStop
    this.#advanceSoon()
  }

  stop(): void {
    this.#state = 'stopped'
    this.#unwatch?.()
    this.#onStop()
  }

  #advanceSoon(): void {
    this.#broker.platform.clock.soon(() => this.#advance())
  }

  #advance(): void {
    if (this.#state === 'stopped') return
    this.#state = 'busy'
    let page: Page
    try {
      page = this.#read()
    } catch (error) {
      if (!(error instanceof LogError) || error.kind !== 'unavailable') return this.#fail(error)
      this.#broker.platform.clock.after(RETRY_MS, () => this.#advance())
      return
    }
    if (page.next === this.#offset) this.#state = 'waiting'
    else this.#deliver(page)
  }

  #read(): Page {
    return this.#broker.readPartition(this.#place, (partition) => {
      this.#unwatch ??= this.#broker.watch(keys.partition(partition.id), () => {
        if (this.#state === 'waiting') this.#advance()
      })
      return partition.read(this.#offset)
    })
  }

  #deliver(page: Page): void {
    this.#offset = page.next
    try {
      const held = this.#follower.onPage(page)
      if (held instanceof Promise) {
        held.then(
          () => this.#advanceSoon(),
          (error: unknown) => this.#fail(error),
        )
      } else if (page.next < page.end) this.#advanceSoon()
      else if (this.#state === 'busy') this.#state = 'waiting'
    } catch (error) {
      this.#fail(error)
    }
  }

  #fail(error: unknown): void {
    if (this.#state === 'stopped') return
    this.stop()
    this.#follower.onError(error)
  }
}
