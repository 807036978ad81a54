import { crc32c } from '@node-rs/crc32'
import type { Database } from 'lmdb'
import type { Needs } from '../codec/records.js'
import type { ClosedSummary } from '../core/actor.js'
import { invariant } from '../core/invariant.js'
import { Environment } from './environment.js'

/** How far the cache has read. It is written in the same transaction as what it describes. */
export interface Progress {
  historyOffset: number
  /** The latest claim before `historyOffset`, and the schemas that all claims so far have carried. */
  claim: number
  schemas: string[]
  /** When it last had every tombstone that applies to it. */
  caughtUpAt: number
  closedOffset: number
  sweptAt: number
}

export interface StoredRecord {
  readonly key: string
  readonly offset: number
  readonly value: Buffer
}

export interface ClosedEntry extends ClosedSummary {
  readonly generation: number
  readonly closedAt: number
  /** The run's pages are on the closed topic, at or after this offset. */
  readonly offset: number
}

/** The orders in which ids can be listed. */
export const AGENDAS = ['wakeAt', 'ticket', 'revisit'] as const
export type AgendaName = (typeof AGENDAS)[number]
export type AgendaKey = [order: number, id: string]

export const NO_NEEDS: Needs = { wakeAt: null, ticket: null, revisit: false }

interface Head extends Needs {
  readonly records: [key: string, offset: number, checksum: number][]
}

type ClosedRow = [generation: number, runId: string, status: ClosedEntry['status'], closedAt: number, offset: number]

interface ActorChange {
  readonly added: StoredRecord[]
  removed: Set<string> | undefined
  /** Left `undefined` by chunks that do not count yet. */
  needs: Needs | undefined
}

class Changes {
  readonly actors = new Map<string, ActorChange>()
  readonly cells = new Map<string, StoredRecord | null>()
  readonly closed = new Map<string, ClosedEntry>()
  bytes = 0
}

/**
 * A disposable copy of one history partition, indexed by id, and an index of its closed runs. Changes gather in memory
 * until `flush`, so a run that closes quickly never reaches the disk but for its entry in that index.
 */
export class PartitionCache {
  readonly progress: Progress
  readonly #environment: Environment
  readonly #meta: Database<Progress, string>
  readonly #heads: Database<Head, string>
  readonly #chunks: Database<Buffer, number>
  readonly #cells: Database<StoredRecord, string>
  readonly #closed: Database<ClosedRow, string>
  readonly #agendas: Record<AgendaName, Database<null, AgendaKey>>
  #changes = new Changes()
  #writing = new Changes()
  #lastFlush = Promise.resolve()

  constructor(path: string, historyId: string) {
    this.#environment = new Environment(path, historyId)
    const { root } = this.#environment
    this.#meta = root.openDB('meta', {})
    this.#heads = root.openDB('heads', {})
    this.#chunks = root.openDB('chunks', { encoding: 'binary' })
    this.#cells = root.openDB('cells', {})
    this.#closed = root.openDB('closed', {})
    this.#agendas = {
      wakeAt: root.openDB('wakeAt', {}),
      ticket: root.openDB('ticket', {}),
      revisit: root.openDB('revisit', {}),
    }
    const now = Date.now()
    const empty = { historyOffset: 0, claim: -1, schemas: [], caughtUpAt: now, closedOffset: 0, sweptAt: now }
    this.progress = this.#meta.get('progress') ?? empty
  }

  /** How much waits in memory, as a share of what one flush should carry. */
  get pressure(): number {
    const { actors, closed, cells, bytes } = this.#changes
    return Math.max((actors.size + closed.size + cells.size) / 4000, bytes / 8_000_000)
  }

  addChunk(id: string, record: StoredRecord, needs: Needs | undefined): void {
    const change = this.#changeOf(id)
    change.added.push(record)
    change.needs = needs ?? change.needs
    this.#changes.bytes += record.value.length
  }

  removeChunk(id: string, key: string): void {
    const change = this.#changeOf(id)
    const index = change.added.findIndex((record) => record.key === key)
    if (index < 0) return void (change.removed ??= new Set()).add(key)
    this.#changes.bytes -= change.added.splice(index, 1)[0]!.value.length
    if (change.added.length === 0 && !change.removed) this.#changes.actors.delete(id)
  }

  setCell(key: string, record: StoredRecord | null): void {
    const { cells } = this.#changes
    this.#changes.bytes += (record?.value.length ?? 0) - (cells.get(key)?.value.length ?? 0)
    cells.set(key, record)
  }

  /** Until this is `false`, the disk does not have the actor as history has it. */
  isUnwritten(id: string): boolean {
    return this.#changes.actors.has(id) || this.#writing.actors.has(id)
  }

  /** The actor's chunks on disk, in the order of the log. */
  actor(id: string): { needs: Needs; records: StoredRecord[] } | undefined {
    const head = this.#heads.get(id)
    if (!head) return undefined
    const records = head.records.map(([key, offset, checksum]) => {
      const value = this.#chunks.get(offset)
      invariant(value && crc32c(value) === checksum, `the cache has lost or damaged history record ${offset}`)
      return { key, offset, value }
    })
    return { needs: { wakeAt: head.wakeAt, ticket: head.ticket, revisit: head.revisit }, records }
  }

  /** The cells on disk. */
  cells(): StoredRecord[] {
    return [...this.#cells.getRange()].map(({ value }) => value)
  }

  /** Ids on disk, in order, from `start` on. */
  agenda(name: AgendaName, start: AgendaKey, limit: number): AgendaKey[] {
    return [...this.#agendas[name].getKeys({ start, limit })]
  }

  /** The id's latest closed run, or the one with `runId`. */
  closedRun(id: string, runId: string | null = null): ClosedEntry | undefined {
    const latest = this.#closedAt(id)
    return runId === null || !latest || latest.runId === runId ? latest : this.#closedAt(supersededKey(id, runId))
  }

  addClosedRun(id: string, entry: ClosedEntry): void {
    const { closed } = this.#changes
    const latest = this.#closedAt(id)
    if (latest && latest.generation < entry.generation) closed.set(supersededKey(id, latest.runId), latest)
    const key = latest && latest.generation > entry.generation ? supersededKey(id, entry.runId) : id
    // A run may be copied twice, and the first copy may be the only whole one.
    const known = key === id ? latest : this.#closedAt(key)
    if (known?.generation !== entry.generation || known.offset > entry.offset) closed.set(key, entry)
  }

  /** Forgets runs closed before `time`, among a slice of the index. Gives the key to go on from. */
  async sweepClosed(time: number, start: string | undefined): Promise<string | undefined> {
    const limit = 2000
    let next: string | undefined
    await this.#inTurn(() =>
      this.#closed.batch(() => {
        const rows = [...this.#closed.getRange({ start, limit: limit + 1 })]
        for (const { key, value } of rows) if (value[3] < time) void this.#closed.remove(key)
        next = rows[limit]?.key
      }),
    )
    return next
  }

  /** Writes everything so far, with `progress`, in one transaction. After a rejection the cache is of no more use. */
  flush(): Promise<void> {
    return this.#inTurn(async () => {
      const { actors, cells, closed } = (this.#writing = this.#changes)
      this.#changes = new Changes()
      await this.#meta.batch(() => {
        for (const [id, change] of actors) this.#writeActor(id, change)
        for (const [key, record] of cells) void (record ? this.#cells.put(key, record) : this.#cells.remove(key))
        for (const [key, { generation, runId, status, closedAt, offset }] of closed) {
          void this.#closed.put(key, [generation, runId, status, closedAt, offset])
        }
        void this.#meta.put('progress', this.progress)
      })
      this.#writing = new Changes()
    })
  }

  /** Says that the cache has been used without trouble. One that ends the process before this is not opened again. */
  vouch(): void {
    this.#environment.vouch()
  }

  async close(): Promise<void> {
    await this.#lastFlush.catch(() => {})
    await this.#environment.root.close()
  }

  // Each write is worked out from what the one before has left on disk.
  #inTurn(write: () => Promise<unknown>): Promise<void> {
    return (this.#lastFlush = this.#lastFlush.then(async () => void (await write())))
  }

  #changeOf(id: string): ActorChange {
    let change = this.#changes.actors.get(id)
    if (!change) this.#changes.actors.set(id, (change = { added: [], removed: undefined, needs: undefined }))
    return change
  }

  #closedAt(key: string): ClosedEntry | undefined {
    const entry = this.#changes.closed.get(key) ?? this.#writing.closed.get(key)
    const row = entry ? undefined : this.#closed.get(key)
    return row ? { generation: row[0], runId: row[1], status: row[2], closedAt: row[3], offset: row[4] } : entry
  }

  #writeActor(id: string, { added, removed, needs: latest }: ActorChange): void {
    const before = this.#heads.get(id)
    const records: Head['records'] = []
    for (const record of before?.records ?? []) {
      if (removed?.has(record[0])) void this.#chunks.remove(record[1])
      else records.push(record)
    }
    for (const { key, offset, value } of added) {
      records.push([key, offset, crc32c(value)])
      void this.#chunks.put(offset, value)
    }
    // Chunks that do not count yet may never do, and someone must then clear them away.
    const { wakeAt, ticket, revisit } = records.length === 0 ? NO_NEEDS : (latest ?? before ?? NO_NEEDS)
    const head = { wakeAt, ticket, revisit: revisit || (added.length > 0 && !latest), records }
    for (const name of AGENDAS) {
      const [from, to] = [orderIn(name, before ?? NO_NEEDS), orderIn(name, head)]
      if (from !== null && from !== to) void this.#agendas[name].remove([from, id])
      if (to !== null && from !== to) void this.#agendas[name].put([to, id], null)
    }
    if (records.length > 0) void this.#heads.put(id, head)
    else if (before) void this.#heads.remove(id)
  }
}

const orderIn = (name: AgendaName, needs: Needs) => (name === 'revisit' ? (needs.revisit ? 0 : null) : needs[name])

// An id has no control characters.
const supersededKey = (id: string, runId: string) => `${id}\n${runId}`
