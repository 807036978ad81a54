import type { Records } from '../../codec/records.js'
import type { Reply, ReplyBody, Sender } from '../../core/commands.js'
import { sizeOfReply, sizeOfText } from '../../core/sizes.js'
import type { ClientRef } from '../../core/values.js'
import type { Partition } from './partition.js'

/** A client gives up on a command, or asks again, long before this. */
const CLIENT_SILENCE_MS = 15 * 60_000
const OUTCOMES_BYTES_MAX = 200_000

/** One cell of outcomes. It takes more for as long as its commit is open. */
interface Kept {
  readonly number: number
  readonly replies: Reply[]
  readonly commitNumber: number
  bytes: number
  lastPosition: number
}

/** The highest position taken from each sender, and the outcomes that clients may ask for again. */
export class Marks {
  readonly #partition: Partition
  readonly #marks: Map<string, Records['Mark']>
  readonly #kept = new Map<string, Kept[]>()

  constructor(partition: Partition) {
    const { cells } = partition.committer
    this.#partition = partition
    this.#marks = new Map(cells.restore('Mark'))
    for (const [number, { sender, replies }] of cells.restoreNumbered('Outcomes')) {
      const lastPosition = replies.reduce((last, { position }) => Math.max(last, position), 0)
      this.#keptFor(sender).push({ number, replies: [...replies], commitNumber: -1, bytes: 0, lastPosition })
    }
  }

  /** Gives `false` for a repeat. */
  take({ sender, client }: Sender, position: number): boolean {
    const isNew = position > (this.#marks.get(sender)?.position ?? -1)
    if (isNew) this.#setMark(sender, position, client !== null)
    return isNew
  }

  /** A client that asks again is not silent. */
  touch({ sender }: Sender): void {
    const mark = this.#marks.get(sender)
    if (mark) this.#setMark(sender, mark.position, true)
  }

  keep({ sender, position }: ClientRef, body: ReplyBody): void {
    const { committer } = this.#partition
    const { open } = committer
    // Outcomes go when their client's mark does, so a client that has long been silent needs one again.
    if (!this.#marks.has(sender)) this.#setMark(sender, position, true)
    const all = this.#keptFor(sender)
    let kept = all.at(-1)
    if (kept?.commitNumber !== open.number || kept.bytes > OUTCOMES_BYTES_MAX) {
      all.push(
        (kept = {
          number: this.#partition.nextNumber(),
          replies: [],
          commitNumber: open.number,
          bytes: 0,
          lastPosition: 0,
        }),
      )
      committer.setCell('Outcomes', kept.number, { sender, replies: kept.replies }, sizeOfText(sender))
    }
    const reply = { position, body }
    const bytes = sizeOfReply(reply)
    kept.replies.push(reply)
    kept.lastPosition = Math.max(kept.lastPosition, position)
    kept.bytes += bytes
    open.bytes += bytes
  }

  outcome({ sender, position }: ClientRef): ReplyBody | undefined {
    for (const { replies, lastPosition } of this.#kept.get(sender) ?? []) {
      const reply = position <= lastPosition && replies.find((each) => each.position === position)
      if (reply) return reply.body
    }
    return undefined
  }

  acknowledge(sender: string, through: number): void {
    const all = this.#kept.get(sender)
    if (!all) return
    while (all[0] && all[0].lastPosition <= through)
      this.#partition.committer.cells.remove('Outcomes', all.shift()!.number)
    if (all.length === 0) this.#kept.delete(sender)
  }

  /** It goes by the inbox's own timestamps, so a backlog or an outage expires nobody. */
  forgetSilentClients(): void {
    for (const [sender, { seenAt }] of this.#marks) {
      if (seenAt === null || this.#partition.inbox.time - seenAt < CLIENT_SILENCE_MS) continue
      this.acknowledge(sender, Infinity)
      this.#marks.delete(sender)
      this.#partition.committer.cells.remove('Mark', sender)
    }
  }

  #setMark(sender: string, position: number, isClient: boolean): void {
    const { committer, inbox } = this.#partition
    let mark = this.#marks.get(sender)
    if (!mark) this.#marks.set(sender, (mark = { position, seenAt: null }))
    mark.position = position
    if (isClient) mark.seenAt = inbox.time || Date.now()
    committer.setCell('Mark', sender, mark, sizeOfText(sender))
  }

  #keptFor(sender: string): Kept[] {
    let all = this.#kept.get(sender)
    if (!all) this.#kept.set(sender, (all = []))
    return all
  }
}
