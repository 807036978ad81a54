import type { AgendaKey, AgendaName, PartitionCache } from '../../store/partition-cache.js'

const PAGE = 256

/** A place in an agenda. `index` is -1 while it has none. */
export class Spot<Holder> {
  order = Infinity
  index = -1

  constructor(readonly holder: Holder) {}
}

/**
 * Actors in order of a number: a deadline, or a ticket in the backlog. Those in memory are in a heap. The rest are in
 * the cache's index, and are loaded as they come to the front, so that memory does not grow with their number.
 */
export class Agenda<Holder> {
  readonly #heap: Spot<Holder>[] = []
  readonly #name: AgendaName
  readonly #cache: PartitionCache
  readonly #load: (id: string) => void
  /** No actor that is only on disk comes before this. */
  #diskFrom: AgendaKey | undefined = [-1, '']

  /** `load` brings an actor into memory, and gives it its place if it still needs one. */
  constructor(name: AgendaName, cache: PartitionCache, load: (id: string) => void) {
    this.#name = name
    this.#cache = cache
    this.#load = load
  }

  /** Nothing is earlier than this. */
  get earliest(): number {
    return Math.min(this.#heap[0]?.order ?? Infinity, this.#diskFrom?.[0] ?? Infinity)
  }

  /** The first actor, if its number is at most `limit`. It may give none while `earliest` says that there is one. */
  first(limit: number): Holder | undefined {
    const onDisk = this.#diskFrom?.[0] ?? Infinity
    if (onDisk <= limit && onDisk < (this.#heap[0]?.order ?? Infinity)) this.#loadPage(limit)
    const top = this.#heap[0]
    return top && top.order <= Math.min(limit, this.#diskFrom?.[0] ?? Infinity) ? top.holder : undefined
  }

  /** `null` takes it out. */
  place(spot: Spot<Holder>, order: number | null): void {
    if (spot.order === (order ?? Infinity)) return
    spot.order = order ?? Infinity
    const heap = this.#heap
    if (order !== null) {
      if (spot.index < 0) spot.index = heap.push(spot) - 1
      return this.#sift(spot)
    }
    const last = heap.pop()!
    if (last !== spot) {
      last.index = spot.index
      this.#sift(last)
    }
    spot.index = -1
  }

  /** The actor is leaving memory, and the cache's index has it under the same number. */
  leaveToDisk(spot: Spot<Holder>): void {
    if (spot.order <= (this.#diskFrom?.[0] ?? Number.MAX_VALUE)) this.#diskFrom = [spot.order, '']
    this.place(spot, null)
  }

  #loadPage(limit: number): void {
    const keys = this.#cache.agenda(this.#name, this.#diskFrom!, PAGE + 1)
    const later = keys.findIndex(([order], index) => order > limit || index === PAGE)
    this.#diskFrom = keys[later]
    for (const [, id] of later < 0 ? keys : keys.slice(0, later)) this.#load(id)
  }

  #sift(spot: Spot<Holder>): void {
    const heap = this.#heap
    let { index } = spot
    const moveHere = (from: number) => {
      ;(heap[index] = heap[from]!).index = index
      index = from
    }
    while (index > 0 && heap[(index - 1) >> 1]!.order > spot.order) moveHere((index - 1) >> 1)
    for (let child = 2 * index + 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && heap[child + 1]!.order < heap[child]!.order) child++
      if (heap[child]!.order >= spot.order) break
      moveHere(child)
    }
    ;(heap[index] = spot).index = index
  }
}
