import type { Database } from 'lmdb'
import type { ClosedSummary } from '../core/actor.js'
import type { Environment } from './environment.js'

const ENTRIES_PER_FLUSH = 2000

export interface ClosedEntry extends ClosedSummary {
  readonly generation: number
  readonly closedAt: number
  readonly pages: number
  /** The run's pages are on the closed topic, at or after this offset. */
  readonly offset: number
}

/** `chainId` is empty if it is the `runId`. */
type Row = [
  generation: number,
  runId: string,
  chainId: string,
  status: ClosedEntry['status'],
  closedAt: number,
  pages: number,
  offset: number,
]

/** Where each closed run is on one partition of the closed topic. */
export class ClosedIndex {
  /** How far it has read that topic, and when it last forgot expired runs. */
  readonly progress: { offset: number; sweptAt: number }
  readonly #environment: Environment
  readonly #meta: Database<ClosedIndex['progress'], string>
  readonly #rows: Database<Row, string>
  #added = new Map<string, ClosedEntry>()
  #writing = new Map<string, ClosedEntry>()

  constructor(environment: Environment) {
    this.#environment = environment
    this.#meta = environment.root.openDB('closedProgress', {})
    this.#rows = environment.root.openDB('closed', {})
    this.progress = this.#meta.get('progress') ?? { offset: 0, sweptAt: 0 }
  }

  /** How much waits in memory, as a share of what one flush should carry. */
  get pressure(): number {
    return this.#added.size / ENTRIES_PER_FLUSH
  }

  /** The id's latest closed run, or the latest of a chain, unless the id has since been deleted. */
  find(id: string, chainId: string | null): ClosedEntry | undefined {
    const decides = (entry: ClosedEntry) => entry.status === 'deleted' || chainId === null || entry.chainId === chainId
    const latest = this.#at(id)
    const found = !latest || decides(latest) ? latest : this.earlier(id).find(decides)
    return found?.status === 'deleted' ? undefined : found
  }

  /** The id's runs before its latest, newest first. */
  earlier(id: string): ClosedEntry[] {
    const prefix = `${id}\n`
    const entries = new Map<string, ClosedEntry>()
    for (const { key, value } of this.#rows.getRange({ start: prefix, end: `${prefix}~` }))
      entries.set(key, toEntry(value))
    for (const [key, entry] of [...this.#writing, ...this.#added]) if (key.startsWith(prefix)) entries.set(key, entry)
    return [...entries.values()].sort((a, b) => b.generation - a.generation)
  }

  add(
    id: string,
    { generation, runId, chainId, status, closedAt, pages }: Omit<ClosedEntry, 'offset'>,
    offset: number,
  ): void {
    const latest = this.#at(id)
    if (latest && latest.generation < generation) this.#added.set(earlierKey(id, latest.generation), latest)
    const key = latest && latest.generation > generation ? earlierKey(id, generation) : id
    // A run may be copied twice, and the first copy may be the only whole one.
    const known = key === id ? latest : this.#at(key)
    if (known?.generation === generation && known.offset <= offset) return
    this.#added.set(key, { generation, runId, chainId, status, closedAt, pages, offset })
  }

  async flush(): Promise<void> {
    let entries = this.#writing
    await this.#environment.write(() => {
      entries = this.#writing = this.#added
      this.#added = new Map()
      for (const [key, { generation, runId, chainId, status, closedAt, pages, offset }] of entries) {
        void this.#rows.put(key, [generation, runId, chainId === runId ? '' : chainId, status, closedAt, pages, offset])
      }
      void this.#meta.put('progress', this.progress)
    })
    entries.clear()
  }

  /** Forgets runs closed before `time`, among a slice of the index. Gives the key to go on from. */
  async sweep(time: number, start: string | undefined): Promise<string | undefined> {
    let next: string | undefined
    await this.#environment.write(() => {
      const rows = [...this.#rows.getRange({ start, limit: ENTRIES_PER_FLUSH + 1 })]
      for (const { key, value } of rows) if (toEntry(value).closedAt < time) void this.#rows.remove(key)
      next = rows[ENTRIES_PER_FLUSH]?.key
    })
    return next
  }

  #at(key: string): ClosedEntry | undefined {
    const entry = this.#added.get(key) ?? this.#writing.get(key)
    const row = entry ? undefined : this.#rows.get(key)
    return row ? toEntry(row) : entry
  }
}

function toEntry([generation, runId, chainId, status, closedAt, pages, offset]: Row): ClosedEntry {
  return { generation, runId, chainId: chainId || runId, status, closedAt, pages, offset }
}

// An id has no control characters.
const earlierKey = (id: string, generation: number) => `${id}\n${generation}`
