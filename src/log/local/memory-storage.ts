import type { Cancel, Snapshot, Storage, Transaction } from './platform.js'

/** Storage for one process, which lasts as long as the object does. */
export class MemoryStorage implements Storage {
  readonly #values = new Map<string, Buffer>()
  readonly #sortedKeys: string[] = []
  readonly #snapshot: Snapshot = {
    get: (key) => this.#copyOf(key),
    scan: (from, to) => this.#scan(from, to),
  }

  read<T>(body: (snapshot: Snapshot) => T): T {
    return body(this.#snapshot)
  }

  write(body: (transaction: Transaction) => void): void {
    const originals = new Map<string, Buffer | undefined>()
    const change = (key: string, value?: Buffer) => {
      if (!originals.has(key)) originals.set(key, this.#values.get(key))
      this.#set(key, value && Buffer.from(value))
    }
    try {
      body({ ...this.#snapshot, put: change, remove: change })
    } catch (error) {
      for (const [key, value] of originals) this.#set(key, value)
      throw error
    }
  }

  // There are no other processes to hear from.
  watch(): Cancel {
    return () => {}
  }

  close(): void {}

  #copyOf(key: string): Buffer | undefined {
    const value = this.#values.get(key)
    return value && Buffer.from(value)
  }

  *#scan(from: string, to: string): Generator<Buffer> {
    const end = this.#indexOf(to)
    for (let index = this.#indexOf(from); index < end; index++) yield this.#copyOf(this.#sortedKeys[index]!)!
  }

  #set(key: string, value: Buffer | undefined): void {
    if (!value) {
      if (this.#values.delete(key)) this.#sortedKeys.splice(this.#indexOf(key), 1)
      return
    }
    if (!this.#values.has(key)) this.#sortedKeys.splice(this.#indexOf(key), 0, key)
    this.#values.set(key, value)
  }

  /** Of the first key that is not before this one. */
  #indexOf(key: string): number {
    let [low, high] = [0, this.#sortedKeys.length]
    while (low < high) {
      const middle = (low + high) >>> 1
      if (this.#sortedKeys[middle]! < key) low = middle + 1
      else high = middle
    }
    return low
  }
}
