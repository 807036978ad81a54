import type { Records } from '../../codec/records.js'
import type { Sender, Verdict } from '../../core/commands.js'
import { sizeOfFailure, sizeOfText } from '../../core/events.js'
import type { Committer } from './committer.js'

/** A client gives up on a command long before this, so after it nothing of a silent client can come again. */
const CLIENT_SILENCE_MS = 15 * 60_000

type Mark = Records['Mark']

/** The highest position taken from each sender, and the verdicts that clients may ask for again. */
export class Marks {
  readonly #committer: Committer
  readonly #marks: Map<string, Mark>
  readonly #verdicts = new Map<string, Map<number, Verdict>>()

  constructor(committer: Committer) {
    this.#committer = committer
    this.#marks = new Map(committer.cells.restore('Mark'))
    for (const [, { sender, position, verdict }] of committer.cells.restore('Outcome')) {
      this.#verdictsOf(sender).set(position, verdict)
    }
  }

  /** Gives `false` for a repeat. `sentAt` is the inbox's own timestamp. */
  take({ sender, client }: Sender, position: number, sentAt: number): boolean {
    let mark = this.#marks.get(sender)
    if (mark && position <= mark.position) return false
    if (!mark) this.#marks.set(sender, (mark = { position, seenAt: null }))
    mark.position = position
    if (client) mark.seenAt = sentAt
    this.#committer.setCell('Mark', sender, mark, sizeOfText(sender))
    return true
  }

  /** Most starts create their run, so only the other outcomes are kept. */
  keepVerdict(sender: string, position: number, verdict: Verdict): void {
    this.#verdictsOf(sender).set(position, verdict)
    this.#committer.setCell(
      'Outcome',
      `${sender}/${position}`,
      { sender, position, verdict },
      1024 + sizeOfFailure(verdict.failure),
    )
  }

  verdict(sender: string, position: number): Verdict | null {
    return this.#verdicts.get(sender)?.get(position) ?? null
  }

  acknowledge(sender: string, through: number): void {
    const verdicts = this.#verdicts.get(sender)
    if (!verdicts) return
    for (const position of verdicts.keys()) {
      if (position > through) continue
      verdicts.delete(position)
      this.#committer.cells.remove('Outcome', `${sender}/${position}`)
    }
    if (verdicts.size === 0) this.#verdicts.delete(sender)
  }

  /** `inboxTime` is the timestamp of the last record read, so a backlog or an outage expires nobody. */
  forgetSilentClients(inboxTime: number): void {
    for (const [sender, { seenAt }] of this.#marks) {
      if (seenAt === null || inboxTime - seenAt < CLIENT_SILENCE_MS) continue
      this.acknowledge(sender, Infinity)
      this.#marks.delete(sender)
      this.#committer.cells.remove('Mark', sender)
    }
  }

  #verdictsOf(sender: string): Map<number, Verdict> {
    let verdicts = this.#verdicts.get(sender)
    if (!verdicts) this.#verdicts.set(sender, (verdicts = new Map()))
    return verdicts
  }
}
