import { LogError, type Place } from '../log.js'
import { keys, putJson } from './layout.js'
import { Partition } from './partition.js'
import type { Cancel, Platform, Snapshot, Transaction } from './platform.js'
import { Topics } from './topics.js'

/** What the writes of one commit share. */
export interface Commit {
  readonly transaction: Transaction
  readonly nowMs: number
  /** The same object for the whole commit. Its state is saved once, at the end. */
  readonly partition: (place: Place) => Partition
  /** Wakes those who watch the key, once the commit is durable. */
  readonly announce: (key: string) => void
}

interface QueuedWrite {
  readonly body: (commit: Commit) => unknown
  readonly resolve: (result: never) => void
  readonly reject: (error: unknown) => void
}

interface Watch {
  readonly wakers: Set<() => void>
  seen: Buffer | undefined
}

/** What the logs of one process share: it commits their writes together, and wakes their followers. */
export class Broker {
  readonly platform: Platform
  readonly topics = new Topics()
  readonly #watches = new Map<string, Watch>()
  #stopWatching: Cancel | undefined
  #queue: QueuedWrite[] = []
  #isClosed = false

  constructor(platform: Platform) {
    this.platform = platform
  }

  read<T>(body: (snapshot: Snapshot) => T): T {
    if (this.#isClosed) throw closedError()
    try {
      return this.platform.storage.read(body)
    } catch (error) {
      throw error instanceof LogError ? error : storageFailure(error)
    }
  }

  readPartition<T>(place: Place, body: (partition: Partition) => T): T {
    return this.read((snapshot) => body(this.#partition(snapshot, place)))
  }

  /**
   * Runs `body` in the next commit, after the writes asked for before it. It may throw a `LogError` only before it has
   * changed anything, and that fails it alone. Anything else that is thrown fails the whole commit.
   */
  write<T>(body: (commit: Commit) => T): Promise<T> {
    if (this.#isClosed) return Promise.reject(closedError())
    return new Promise((resolve, reject) => {
      if (this.#queue.push({ body, resolve, reject }) === 1) this.platform.clock.soon(() => this.#flush())
    })
  }

  /** Calls `wake` after the key may have changed, in any process. */
  watch(key: string, wake: () => void): Cancel {
    const watch = this.#watches.get(key) ?? { wakers: new Set(), seen: undefined }
    this.#watches.set(key, watch)
    watch.wakers.add(wake)
    this.#stopWatching ??= this.platform.storage.watch(() => this.#wake(this.#changedKeys()))
    return () => {
      if (watch.wakers.delete(wake) && watch.wakers.size === 0) this.#watches.delete(key)
      if (this.#watches.size > 0) return
      this.#stopWatching?.()
      this.#stopWatching = undefined
    }
  }

  close(): void {
    this.#isClosed = true
    for (const write of this.#queue.splice(0)) write.reject(closedError())
    this.platform.storage.close()
  }

  #flush(): void {
    const writes = this.#queue
    if (writes.length === 0) return
    this.#queue = []
    const announced = new Set<string>()
    let answers: (() => void)[] = []
    try {
      this.platform.storage.write((transaction) => {
        answers = this.#apply(writes, transaction, announced)
      })
    } catch (error) {
      this.topics.forget()
      for (const write of writes) write.reject(storageFailure(error))
      return
    }
    for (const answer of answers) answer()
    this.#wake(announced)
  }

  #apply(writes: readonly QueuedWrite[], transaction: Transaction, announced: Set<string>): (() => void)[] {
    const partitions = new Map<string, Partition>()
    const commit: Commit = {
      transaction,
      nowMs: this.platform.clock.nowMs(),
      announce: (key) => announced.add(key),
      partition: (place) => {
        const name = `${place.topic}/${place.partition}`
        const partition = partitions.get(name) ?? this.#partition(transaction, place)
        partitions.set(name, partition)
        return partition
      },
    }
    const answers = writes.map(({ body, resolve, reject }) => {
      try {
        const result = body(commit) as never
        return () => resolve(result)
      } catch (error) {
        if (!(error instanceof LogError)) throw error
        return () => reject(error)
      }
    })
    for (const { id, state } of partitions.values()) {
      putJson(transaction, keys.partition(id), state)
      announced.add(keys.partition(id))
    }
    return answers
  }

  #partition(snapshot: Snapshot, place: Place): Partition {
    return new Partition(snapshot, this.topics.require(snapshot, place.topic), place.partition)
  }

  #changedKeys(): string[] {
    const watches = [...this.#watches]
    try {
      return this.read((snapshot) =>
        watches.flatMap(([key, watch]) => {
          const before = watch.seen
          watch.seen = snapshot.get(key)
          return before && watch.seen?.equals(before) ? [] : [key]
        }),
      )
    } catch {
      // Each watcher then meets the failure in a read of its own, and handles it.
      return watches.map(([key]) => key)
    }
  }

  #wake(changed: Iterable<string>): void {
    for (const key of changed) for (const wake of this.#watches.get(key)?.wakers ?? []) wake()
  }
}

export function closedError(): LogError {
  return new LogError('closed', 'The log has been closed.')
}

function storageFailure(cause: unknown): LogError {
  const reason = cause instanceof Error ? cause.message : String(cause)
  return new LogError('unavailable', `The embedded log's storage failed: ${reason}`, { cause })
}
