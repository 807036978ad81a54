import { ABORT, openAsClass, type RootDatabase } from 'lmdb'

const OPEN_ATTEMPTS_MAX = 50
const RETRY_MS_MAX = 20

interface StoreClass {
  new (name: null, options: object): RootDatabase
  readonly prototype: RootDatabase
}

/**
 * A lock among processes, which the system frees when its holder dies: the write lock of an lmdb file that stays empty.
 *
 * Opening a file, lmdb resets the shared transaction id to the one it read a moment before, without taking that file's
 * write lock. A commit made by another process in that moment would be overwritten. So the log is opened, written and
 * closed only inside the gate.
 */
export class Gate {
  readonly #store: RootDatabase

  constructor(path: string) {
    this.#store = openStore(path)
  }

  hold<T>(body: () => T): T {
    let result!: T
    this.#store.transactionSync(() => {
      result = body()
      return ABORT
    })
    return result
  }

  close(): void {
    void this.#store.close()
  }
}

/**
 * The last process to close a file destroys its locks, even under one that is just opening it. They are made anew once
 * nobody has the file open, so let go and try again. After a failed `open` there would be nothing to close it by.
 */
function openStore(path: string): RootDatabase {
  for (let attempt = 1; ; attempt++) {
    const Store = openAsClass({ path, noSubdir: true, overlappingSync: false }) as unknown as StoreClass
    try {
      return new Store(null, { isRoot: true })
    } catch (error) {
      void Store.prototype.close.call({ isRoot: true })
      if (attempt === OPEN_ATTEMPTS_MAX) throw error
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * RETRY_MS_MAX)
    }
  }
}
