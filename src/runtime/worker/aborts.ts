import type { Failure } from '../../core/values.js'
import type { Subscription } from '../../log/log.js'
import type { Host } from './host.js'

// The next owner may send one before this worker has let the partition go.
const LOOK_BACK_MS = 5000

export interface Abort {
  readonly lease: number
  readonly reason: Failure
  /** The attempt keeps its slot, and is still to report. */
  readonly awaitsStop: boolean
}

/** Carries aborts to the holder of an attempt that has outlived a hand-over. Like replies, they are hints. */
export class Aborts {
  readonly #host: Host
  readonly #onAbort: (abort: Abort) => void
  #listening: Promise<Subscription | undefined> | undefined

  constructor(host: Host, onAbort: (abort: Abort) => void) {
    this.#host = host
    this.#onAbort = onAbort
  }

  send(holder: string, abort: Abort): void {
    if (holder === this.#host.worker) return this.#onAbort(abort)
    const value = Buffer.from(JSON.stringify({ ...abort, reason: { ...abort.reason, thrown: null } }))
    this.#host.log.append(this.#place, [{ key: `abort/${holder}`, value }]).catch(() => {})
  }

  /** Only while it holds such attempts, since this reads other clients' replies too. */
  listen(): void {
    const { log, worker } = this.#host
    const ownKey = Buffer.from(`abort/${worker}`)
    this.#listening ??= log
      .offsetAt(this.#place, Date.now() - LOOK_BACK_MS)
      .then((offset) =>
        log.follow(this.#place, offset, {
          onPage: ({ records }) => {
            for (const { key, value } of records)
              if (key?.equals(ownKey)) this.#onAbort(JSON.parse(String(value)) as Abort)
          },
          onError() {},
        }),
      )
      .catch(() => undefined)
  }

  stopListening(): void {
    void this.#listening?.then((subscription) => subscription?.stop())
    this.#listening = undefined
  }

  get #place() {
    return { topic: this.#host.queue.topics.replies, partition: 0 }
  }
}
