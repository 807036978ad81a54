import { LogError, type Log, type NewRecord, type Place } from '../../log/log.js'
import { readToEnd } from '../../log/read-to-end.js'
import { parseKey } from './keys.js'
import type { Claim } from './replica.js'

// Kafka forgets an idle producer after a day, and a transactional id after a week.
export const KEEP_ALIVE_MS = 3_600_000

/** Appends to history behind both fences: the broker's, and the check that no later claim lies before the batch. */
export class Appender {
  readonly #log: Log
  readonly #place: Place
  readonly #claim: Claim
  #expected: number
  #keptAliveAt = Date.now()

  constructor(log: Log, place: Place, claim: Claim) {
    this.#log = log
    this.#place = place
    this.#claim = claim
    this.#expected = claim.offset + 1
  }

  get needsKeepAlive(): boolean {
    return Date.now() - this.#keptAliveAt > KEEP_ALIVE_MS
  }

  /** Gives the batch's first offset. After a rejection, the claim is of no more use. */
  async append(records: readonly NewRecord[]): Promise<number> {
    const { writer } = this.#claim
    if (this.needsKeepAlive) {
      await writer.keepAlive(this.#place)
      this.#keptAliveAt = Date.now()
    }
    const offset = await writer.append(this.#place, records)
    if (offset !== this.#expected) await this.#explainGap(offset)
    this.#expected = offset + records.length
    return offset
  }

  /** Markers and the writes of earlier owners are harmless. A claim means that readers will ignore this batch. */
  async #explainGap(offset: number): Promise<void> {
    if (offset < this.#expected) throw new LogError('fenced', `${this.#place.topic} has been truncated or re-created.`)
    for await (const record of readToEnd(this.#log, this.#place, this.#expected)) {
      if (record.offset >= offset) return
      if (parseKey(String(record.key))?.kind === 'claim') throw new LogError('fenced', 'There is a later claim.')
    }
  }
}
