import { watch, type FSWatcher } from 'node:fs'
import { join } from 'node:path'
import { open, type RootDatabase } from 'lmdb'
import { Gate } from './gate.js'
import type { Cancel, Snapshot, Storage, Transaction } from './platform.js'

/** Counts commits. lmdb's own transaction id runs ahead of what a reader can see. */
const REVISION_KEY = 'revision'
const READERS_MAX = 1024
const READER_CHECK_INTERVAL_MS = 10_000
const POLL_MS_MAX = { withFileEvents: 500, without: 25 }

export const dataFile = (directory: string) => join(directory, 'log.mdb')

export class LmdbStorage implements Storage {
  readonly #file: string
  readonly #gate: Gate
  readonly #database: RootDatabase<Buffer, string>
  readonly #access: Transaction
  #revisionSeen = 0
  #missedCommits = false
  #readersCheckedAtMs = performance.now()

  constructor(directory: string) {
    this.#file = dataFile(directory)
    // Overlapping sync tracks flushes per process, so a shared file needs the classic commit.
    const options = { noSubdir: true, overlappingSync: false, maxReaders: READERS_MAX }
    this.#gate = new Gate(join(directory, 'gate.mdb'))
    try {
      this.#database = this.#gate.hold(() => open({ ...options, path: this.#file, encoding: 'binary' }))
    } catch (error) {
      this.#gate.close()
      throw error
    }
    const database = this.#database
    this.#access = {
      get: (key) => database.getBinary(key),
      scan: (start, end) => database.getRange({ start, end }).map(({ value }) => value),
      put: (key, value) => void database.putSync(key, value),
      remove: (key) => void database.removeSync(key),
    }
  }

  read<T>(body: (snapshot: Snapshot) => T): T {
    try {
      return body(this.#access)
    } finally {
      // A snapshot left open would go stale, and keep every process from reusing freed pages.
      this.#database.resetReadTxn()
    }
  }

  write(body: (transaction: Transaction) => void): void {
    this.#releaseDeadReaders()
    this.#revisionSeen = this.#gate.hold(() =>
      this.#database.transactionSync(() => {
        const revision = this.#revision()
        if (revision !== this.#revisionSeen) this.#missedCommits = true
        body(this.#access)
        const bytes = Buffer.allocUnsafe(8)
        bytes.writeDoubleLE(revision + 1)
        this.#access.put(REVISION_KEY, bytes)
        return revision + 1
      }),
    )
  }

  /** A file event can come just before its commit shows, or not at all, so each starts polls that slow down. */
  watch(onChange: () => void): Cancel {
    let delayMs = 1
    let timer: NodeJS.Timeout | undefined
    let watcher: FSWatcher | undefined
    const poll = () => {
      const changed = this.#takeChange()
      delayMs = changed ? 1 : Math.min(delayMs, watcher ? POLL_MS_MAX.withFileEvents : POLL_MS_MAX.without)
      clearTimeout(timer)
      timer = setTimeout(poll, delayMs)
      delayMs *= watcher ? 4 : 1.25
      if (changed) onChange()
    }
    try {
      watcher = watch(this.#file, () => {
        delayMs = 1
        poll()
      }).on('error', () => (watcher = undefined))
    } catch {
      // The system is out of watches, or has none for this file system. Polling alone will do.
    }
    timer = setTimeout(poll, delayMs)
    return () => {
      clearTimeout(timer)
      watcher?.close()
    }
  }

  // With only synchronous use, lmdb closes before it returns its promise.
  close(): void {
    this.#gate.hold(() => void this.#database.close())
    this.#gate.close()
  }

  #revision(): number {
    return this.#database.getBinaryFast(REVISION_KEY)?.readDoubleLE() ?? 0
  }

  #takeChange(): boolean {
    let revision: number
    try {
      revision = this.read(() => this.#revision())
    } catch {
      // Nobody could catch it here. The next poll tries again.
      return false
    }
    const changed = this.#missedCommits || revision !== this.#revisionSeen
    this.#revisionSeen = revision
    this.#missedCommits = false
    return changed
  }

  // A process that was killed during a read still holds its snapshot.
  #releaseDeadReaders(): void {
    if (performance.now() - this.#readersCheckedAtMs < READER_CHECK_INTERVAL_MS) return
    this.#readersCheckedAtMs = performance.now()
    this.#database.readerCheck()
  }
}
