import type { Logger } from 'pino'
import { encodeRecord } from '../../codec/records.js'
import type { Reply, ReplyBody } from '../../core/commands.js'
import { sizeOfReply } from '../../core/sizes.js'
import type { ClientRef } from '../../core/values.js'
import { pagesOf } from '../../core/pages.js'
import type { Log } from '../../log/log.js'
import { Pump } from '../pump.js'
import type { Queue } from './directory.js'

/** The key of a record that tells every client to ask again. Its value is `<queue>/<partition>`. */
export const NEW_OWNER_KEY = 'new-owner'

interface Line {
  replies: Map<string, Reply[]>
  readonly pump: Pump
}

/** Sends a worker's replies. They are hints: one that is lost is asked for again. */
export class ReplyWriter {
  readonly #log: Log
  readonly #queue: Queue
  readonly #logger: Logger
  readonly #lines: (Line | undefined)[] = []

  constructor(log: Log, queue: Queue, logger: Logger) {
    this.#log = log
    this.#queue = queue
    this.#logger = logger
  }

  send({ sender, replyPartition, position }: ClientRef, body: ReplyBody): void {
    const reply = { position, body }
    const line = (this.#lines[replyPartition] ??= {
      replies: new Map(),
      pump: new Pump(() => this.#flush(replyPartition)),
    })
    const replies = line.replies.get(sender)
    if (replies) replies.push(reply)
    else line.replies.set(sender, [reply])
    line.pump.kick()
  }

  /** Whoever waited on the last owner is unknown to this one. */
  async announceOwner(partition: number): Promise<void> {
    const record = { key: NEW_OWNER_KEY, value: Buffer.from(`${this.#queue.address.queue}/${partition}`) }
    await Promise.all(Array.from({ length: this.#queue.replyPartitions }, (_, each) => this.#append(each, [record])))
  }

  async idle(): Promise<void> {
    for (const line of this.#lines) await line?.pump.idle()
  }

  async #flush(partition: number): Promise<void> {
    const line = this.#lines[partition]!
    const records = []
    for (const [key, all] of line.replies) {
      for (const replies of pagesOf(all, sizeOfReply))
        records.push({ key, value: encodeRecord('Replies', { replies }) })
    }
    line.replies = new Map()
    for (const batch of pagesOf(records, ({ value }) => value.length + 100)) {
      if (!(await this.#append(partition, batch))) return
    }
  }

  async #append(partition: number, records: { key: string; value: Buffer }[]): Promise<boolean> {
    try {
      await this.#log.append({ topic: this.#queue.topics.replies, partition }, records)
      return true
    } catch (error) {
      this.#logger.warn({ err: error }, 'Replies were dropped; their clients will ask again')
      return false
    }
  }
}
