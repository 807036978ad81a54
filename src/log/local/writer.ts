import { LogError, type Batch, type NewRecord, type Place, type Writer } from '../log.js'
import { packBatch } from './batch.js'
import type { Commit } from './broker.js'
import { getJson, keys, putJson } from './layout.js'
import type { Partition } from './partition.js'

type Write = <T>(body: (commit: Commit) => T) => Promise<T>

/** Fences as Kafka does and no sooner, and spends an offset where Kafka writes a marker, so that both behave alike. */
export class LocalWriter implements Writer {
  readonly #write: Write
  readonly #id: string
  readonly #epoch: number

  static async open(write: Write, id: string): Promise<Writer> {
    const epoch = await write(({ transaction }) => {
      const next = (getJson<number>(transaction, keys.writer(id)) ?? 0) + 1
      putJson(transaction, keys.writer(id), next)
      return next
    })
    return new LocalWriter(write, id, epoch)
  }

  private constructor(write: Write, id: string, epoch: number) {
    this.#write = write
    this.#id = id
    this.#epoch = epoch
  }

  async append(place: Place, records: readonly NewRecord[]): Promise<number> {
    const batch = packBatch(records)
    return this.#write((commit) => {
      const partition = commit.partition(place)
      partition.checkAccepts(batch)
      this.#raiseFence(commit, partition)
      return partition.append(commit.transaction, batch, commit.nowMs)
    })
  }

  async transact(batches: readonly Batch[]): Promise<number[]> {
    const packed = batches.map(({ place, records }) => ({ place, batch: packBatch(records) }))
    return this.#write((commit) => {
      this.#checkHoldsId(commit)
      for (const { place, batch } of packed) commit.partition(place).checkAccepts(batch)
      const { transaction, nowMs } = commit
      const offsets = packed.map(({ place, batch }) => commit.partition(place).append(transaction, batch, nowMs))
      for (const partition of new Set(packed.map(({ place }) => commit.partition(place)))) this.#mark(commit, partition)
      return offsets
    })
  }

  keepAlive(place: Place): Promise<void> {
    return this.#write((commit) => {
      this.#checkHoldsId(commit)
      this.#mark(commit, commit.partition(place))
    })
  }

  #mark(commit: Commit, partition: Partition): void {
    this.#raiseFence(commit, partition)
    partition.state.end += 1
  }

  #checkHoldsId({ transaction }: Commit): void {
    if (getJson<number>(transaction, keys.writer(this.#id)) !== this.#epoch) throw this.#fenced()
  }

  #raiseFence({ transaction }: Commit, partition: Partition): void {
    const key = keys.fence(partition.id, this.#id)
    const fence = getJson<number>(transaction, key) ?? 0
    if (fence > this.#epoch) throw this.#fenced(partition.topic.name)
    if (fence < this.#epoch) putJson(transaction, key, this.#epoch)
  }

  #fenced(topic?: string): LogError {
    return new LogError('fenced', `A later writer holds the id "${this.#id}".`, { topic })
  }
}
