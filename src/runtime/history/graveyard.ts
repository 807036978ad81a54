import type { CommitRecords } from './commit.js'

// Tombstones ride along with other commits, and must not make them slow.
const BYTES_PER_COMMIT = 400_000

interface Grave {
  readonly id: string | null
  readonly keys: readonly string[]
  readonly onGone: (() => void) | undefined
  buried: number
}

/** Keys that an acknowledged commit has made dead, until their tombstones are written: in order, oldest first. */
export class Graveyard {
  #graves: Grave[] = []

  get size(): number {
    return this.#graves.length
  }

  /** `onGone` is called once Kafka has the last tombstone. */
  add(id: string | null, keys: readonly string[], onGone?: () => void): void {
    this.#graves.push({ id, keys, onGone, buried: 0 })
  }

  /** Adds as many tombstones as fit, and to `after` what is to be called once they are committed. */
  seal(records: CommitRecords, after: (() => void)[]): void {
    const reserved = Math.max(records.room() - BYTES_PER_COMMIT, 4096)
    let finished = 0
    for (const grave of this.#graves) {
      const { id, keys, onGone } = grave
      while (grave.buried < keys.length && records.room(reserved) > 0) records.add(keys[grave.buried++]!, null, id)
      if (grave.buried < keys.length) break
      if (onGone) after.push(onGone)
      finished++
    }
    if (finished > 0) this.#graves = this.#graves.slice(finished)
  }
}
