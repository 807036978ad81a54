import { endAttempt } from '../../core/attempts.js'
import { sizeOfCommand, type Command, type EndAttempt, type Sender, type Start } from '../../core/commands.js'
import { park, start } from '../../core/lifecycle.js'
import { signal } from '../../core/signals.js'
import { nextTurn } from '../pump.js'
import type { Recipient } from '../queue/reply-writer.js'
import type { Partition } from './partition.js'
import { Resident } from './resident.js'

const DEFERRED_BYTES_MAX = 16_000_000

interface Deferral {
  readonly number: number
  readonly from: Sender
  readonly command: Command
}

/** Decides on commands. While the index of closed runs is loading, those that need it are deferred, in order per id. */
export class Commands {
  readonly #partition: Partition
  #deferred: Deferral[] = []
  readonly #deferredIds = new Set<string>()
  #deferredBytes = 0

  constructor(partition: Partition) {
    this.#partition = partition
    const { cells } = partition.committer
    for (const [name, { number, envelope }] of [...cells.restore('Deferred')].sort(
      (a, b) => a[1].number - b[1].number,
    )) {
      if (number <= partition.position.deferredThrough) cells.remove('Deferred', name)
      else this.#remember({ number, from: envelope, command: envelope.commands[0]! })
    }
  }

  get isBehind(): boolean {
    return this.#deferredBytes > DEFERRED_BYTES_MAX || (this.#deferred.length > 0 && this.#partition.closed.isLoaded)
  }

  take(from: Sender, command: Command): void {
    const { id, forwardTo, body } = command
    if (forwardTo) return this.#partition.outbox.send(forwardTo, id, body)
    if (body.type === 'endAttempt') return this.endAttempt(id, body)
    if (!this.#mustDefer(command)) return this.#decide(from, command)
    const number = this.#partition.nextNumber()
    const envelope = { sender: from.sender, client: from.client, commands: [command] }
    this.#partition.committer.setCell('Deferred', String(number), { number, envelope }, 1024 + sizeOfCommand(command))
    this.#remember({ number, from: envelope, command })
  }

  endAttempt(id: string, end: EndAttempt): void {
    const partition = this.#partition
    const resident = partition.residents.find(id)
    if (!resident?.openRun) return
    endAttempt(resident.openRun, end, partition.decision())
    partition.decided(resident)
  }

  /** The index has loaded. The inbox waits until this is done. */
  async takeDeferred(): Promise<void> {
    const partition = this.#partition
    const { committer, position } = partition
    for (const [index, { number, from, command }] of this.#deferred.entries()) {
      if (index % 500 === 499) await nextTurn()
      partition.guard(() => {
        position.deferredThrough = number
        committer.cells.remove('Deferred', String(number))
        void committer.open
        this.#decide(from, command)
        committer.endInput()
      })
    }
    this.#deferred = []
    this.#deferredIds.clear()
    this.#deferredBytes = 0
  }

  #remember(deferral: Deferral): void {
    this.#deferred.push(deferral)
    this.#deferredIds.add(deferral.command.id)
    this.#deferredBytes += 500 + sizeOfCommand(deferral.command)
  }

  #mustDefer({ id, body }: Command): boolean {
    const { closed, residents } = this.#partition
    if (closed.isLoaded) return false
    if (this.#deferredIds.has(id)) return true
    if (body.type === 'park' || body.type === 'recall' || (body.type === 'start' && body.fresh)) return false
    const run = residents.find(id)?.run
    return !run || (body.type === 'read' && body.runId !== null && body.runId !== run.started.runId)
  }

  #decide(from: Sender, { id, position, body }: Command): void {
    const partition = this.#partition
    const to = from.client && { sender: from.sender, replyPartition: from.client.replyPartition }
    if (body.type === 'read' || body.type === 'recall' || body.type === 'endAttempt') {
      if (to && body.type === 'read') partition.reads.answer(to, position, id, body)
      if (to && body.type === 'recall') {
        partition.reply(to, position, { type: 'accepted', verdict: partition.marks.verdict(from.sender, position) })
      }
      return
    }
    const known = partition.residents.find(id)
    const resident = known ?? new Resident(id)
    const isFresh = body.type === 'park' || (body.type === 'start' && body.fresh)
    const archived = isFresh || resident.run ? undefined : partition.closed.find(id)
    if (body.type === 'start')
      this.#answerStart(to, position, id, body, start(resident, archived, body, partition.decision()))
    else if (body.type === 'signal') signal(resident, archived, body, partition.decision())
    else park(resident, body, partition.decision())
    if (!known && resident.journals.length > 0) partition.residents.keep(resident)
    partition.decided(resident)
  }

  #answerStart(to: Recipient | null, position: number, id: string, request: Start, verdict: ReturnType<typeof start>) {
    if (!to || request.reply === 'none') return
    const partition = this.#partition
    if (verdict) partition.marks.keepVerdict(to.sender, position, verdict)
    if (verdict || request.reply === 'started') partition.reply(to, position, { type: 'accepted', verdict })
    else partition.reads.waitForResult(to, position, id, request.runId)
  }
}
