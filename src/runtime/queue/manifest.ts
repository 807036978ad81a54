import type { Log, Place } from '../../log/log.js'
import { readToEnd } from '../../log/read-to-end.js'

/** Facts about a queue that are settled once, as JSON on a topic of their own. The first record under a key stands. */
export class Manifest {
  readonly #log: Log
  readonly #place: Place
  readonly #facts = new Map<string, string>()
  #offset = 0

  constructor(log: Log, topic: string) {
    this.#log = log
    this.#place = { topic, partition: 0 }
  }

  /** The fact under `key`. If there is none yet, `propose` gives one, which may lose to another process's. */
  async settle<Fact>(key: string, propose: () => Fact | Promise<Fact>): Promise<Fact> {
    if (!this.#facts.has(key)) await this.#read()
    if (!this.#facts.has(key)) {
      await this.#log.append(this.#place, [{ key, value: Buffer.from(JSON.stringify(await propose())) }])
      await this.#read()
    }
    return JSON.parse(this.#facts.get(key)!) as Fact
  }

  async #read(): Promise<void> {
    for await (const { key, value, offset } of readToEnd(this.#log, this.#place, this.#offset)) {
      if (key && value && !this.#facts.has(key.toString())) this.#facts.set(key.toString(), value.toString())
      this.#offset = Math.max(this.#offset, offset + 1)
    }
  }
}
