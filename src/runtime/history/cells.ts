import { decodeRecord, encodeRecord, type Records } from '../../codec/records.js'
import type { PartitionCache, StoredRecord } from '../../store/partition-cache.js'
import type { CommitRecords, Keys } from './commit.js'
import { parseKey } from './keys.js'

export type CellKind = 'Position' | 'Mark' | 'Outcome' | 'Outgoing' | 'Deferred'

interface Cell {
  /** The keys that hold a value of it, of which `slots` are those of this claim. */
  keys: string[]
  slots: [string, string] | undefined
  writes: number
}

/** The small values of a partition that belong to no actor: its position, marks and outbox. Each has keys of its own. */
export class Cells {
  readonly #cells = new Map<string, Cell>()
  readonly #changed = new Map<string, { kind: CellKind; value: Records[CellKind] }>()
  readonly #restored = new Map<string, StoredRecord>()
  readonly #schemas: readonly string[]
  /** Keys that the next commit makes dead. */
  #dying: string[] = []

  constructor(cache: PartitionCache) {
    this.#schemas = cache.progress.schemas
    for (const record of cache.cells().sort((a, b) => a.offset - b.offset)) {
      const { name } = parseKey(record.key) as { name: string }
      const older = this.#restored.get(name)
      if (older) this.#dying.push(older.key)
      this.#restored.set(name, record)
      this.#cells.set(name, { keys: [record.key], slots: undefined, writes: 0 })
    }
  }

  /** Hands over, once, the cells of this kind that the last owner left. */
  *restore<Kind extends CellKind>(kind: Kind): Generator<[name: string, value: Records[Kind]]> {
    for (const [name, { value }] of this.#restored) {
      if (!name.startsWith(`${kind}/`)) continue
      this.#restored.delete(name)
      yield [name.slice(kind.length + 1), decodeRecord(kind, value, this.#schemas)]
    }
  }

  /** `value` is read when the commit is sealed. Gives `true` if the open commit did not have this cell yet. */
  set<Kind extends CellKind>(kind: Kind, name: string, value: Records[Kind]): boolean {
    const { size } = this.#changed
    return this.#changed.set(`${kind}/${name}`, { kind, value }).size > size
  }

  remove(kind: CellKind, shortName: string): void {
    const name = `${kind}/${shortName}`
    this.#changed.delete(name)
    this.#dying.push(...(this.#cells.get(name)?.keys ?? []))
    this.#cells.delete(name)
  }

  /** Adds the changed cells to a commit. Gives the keys that are dead once it is acknowledged. */
  seal(records: CommitRecords, keys: Keys): string[] {
    for (const [name, { kind, value }] of this.#changed) {
      let cell = this.#cells.get(name)
      if (!cell?.slots) {
        this.#dying.push(...(cell?.keys ?? []))
        this.#cells.set(name, (cell = { keys: [], slots: keys.forCell(name), writes: 0 }))
      }
      const key = cell.slots![cell.writes % 2]!
      if (cell.writes++ < 2) cell.keys.push(key)
      records.add(key, encodeRecord(kind, value), null)
    }
    this.#changed.clear()
    const dying = this.#dying
    this.#dying = []
    return dying
  }
}
