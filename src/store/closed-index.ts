import type { Database } from 'lmdb'
import type { ClosedSummary } from '../core/actor.js'
import type { Environment } from './environment.js'

const ENTRIES_PER_FLUSH = 2000

export interface ClosedEntry extends ClosedSummary {
  readonly generation: number
  readonly closedAt: number
  /** The run's pages are on the closed topic, at or after this offset. */
  readonly offset: number
}

type Row = [generation: number, runId: string, status: ClosedEntry['status'], closedAt: number, offset: number]

/** Where each closed run is on one partition of the closed topic. */
export class ClosedIndex {
  /** How far it has read that topic, and when it last forgot expired runs. */
  readonly progress: { offset: number; sweptAt: number }
  readonly #environment: Environment
  readonly #meta: Database<ClosedIndex['progress'], string>
  readonly #rows: Database<Row, string>
  #added = new Map<string, Row>()
  #writing = new Map<string, Row>()

  constructor(environment: Environment) {
    this.#environment = environment
    this.#meta = environment.root.openDB('closedProgress', {})
    this.#rows = environment.root.openDB('closed', {})
    this.progress = this.#meta.get('progress') ?? { offset: 0, sweptAt: Date.now() }
  }

  /** How much waits in memory, as a share of what one flush should carry. */
  get pressure(): number {
    return this.#added.size / ENTRIES_PER_FLUSH
  }

  /** The id's latest closed run, or the one with `runId`. */
  find(id: string, runId: string | null): ClosedEntry | undefined {
    const latest = this.#rowAt(id)
    const row = runId === null || !latest || latest[1] === runId ? latest : this.#rowAt(supersededKey(id, runId))
    return row && { generation: row[0], runId: row[1], status: row[2], closedAt: row[3], offset: row[4] }
  }

  add(id: string, { generation, runId, status, closedAt }: Omit<ClosedEntry, 'offset'>, offset: number): void {
    const latest = this.#rowAt(id)
    if (latest && latest[0] < generation) this.#added.set(supersededKey(id, latest[1]), latest)
    const key = latest && latest[0] > generation ? supersededKey(id, runId) : id
    // A run may be copied twice, and the first copy may be the only whole one.
    const known = key === id ? latest : this.#rowAt(key)
    if (known?.[0] !== generation || known[4] > offset)
      this.#added.set(key, [generation, runId, status, closedAt, offset])
  }

  async flush(): Promise<void> {
    let rows = this.#writing
    await this.#environment.write(() => {
      rows = this.#writing = this.#added
      this.#added = new Map()
      for (const [key, row] of rows) void this.#rows.put(key, row)
      void this.#meta.put('progress', this.progress)
    })
    rows.clear()
  }

  /** Forgets runs closed before `time`, among a slice of the index. Gives the key to go on from. */
  async sweep(time: number, start: string | undefined): Promise<string | undefined> {
    let next: string | undefined
    await this.#environment.write(() => {
      const rows = [...this.#rows.getRange({ start, limit: ENTRIES_PER_FLUSH + 1 })]
      for (const { key, value } of rows) if (value[3] < time) void this.#rows.remove(key)
      next = rows[ENTRIES_PER_FLUSH]?.key
    })
    return next
  }

  #rowAt(key: string): Row | undefined {
    return this.#added.get(key) ?? this.#writing.get(key) ?? this.#rows.get(key)
  }
}

// An id has no control characters.
const supersededKey = (id: string, runId: string) => `${id}\n${runId}`
