import type { Records } from '../../codec/records.js'
import { type CommandBody } from '../../core/commands.js'
import { sizeOfCommand } from '../../core/sizes.js'
import type { QueueAddress, StepRef } from '../../core/values.js'
import { InboxWriter } from '../queue/inbox-writer.js'
import type { Partition } from './partition.js'

// Past this, the partition takes no more input until its destinations are back.
const BYTES_MAX = 32_000_000

type Outgoing = Records['Outgoing']

/** Commands for other actors. Each is committed to history first, then sent until Kafka has it, then removed. */
export class Outbox {
  readonly #partition: Partition
  /** By queue. Callbacks on one promise run in the order added, which keeps the positions in order. */
  readonly #writers = new Map<string, Promise<InboxWriter>>()
  #bytes = 0

  constructor(partition: Partition) {
    this.#partition = partition
    for (const [, outgoing] of partition.committer.cells.restoreNumbered('Outgoing')) this.#deliver(outgoing)
  }

  get isBehind(): boolean {
    return this.#bytes > BYTES_MAX
  }

  get isEmpty(): boolean {
    return this.#bytes === 0
  }

  send(to: QueueAddress, id: string, body: CommandBody, replyTo: StepRef | null): void {
    const { committer } = this.#partition
    const command = { position: this.#partition.nextNumber(), id, forwardTo: null, replyTo, body }
    const outgoing = { to, command }
    committer.setCell('Outgoing', command.position, outgoing, 200 + sizeOfCommand(command))
    committer.open.after.push(() => this.#deliver(outgoing))
  }

  #deliver({ to, command }: Outgoing): void {
    const partition = this.#partition
    const bytes = sizeOfCommand(command)
    this.#bytes += bytes
    const receipt = {
      onSent: () =>
        partition.guard(() => {
          this.#bytes -= bytes
          partition.committer.removeCell('Outgoing', command.position)
        }),
      onFailed: (error: unknown) => partition.end(error),
    }
    this.#writerFor(to).then((writer) => writer.send(command, receipt), receipt.onFailed)
  }

  #writerFor(to: QueueAddress): Promise<InboxWriter> {
    const key = `${to.domain}.${to.queue}`
    let writer = this.#writers.get(key)
    if (!writer) this.#writers.set(key, (writer = this.#openWriter(to)))
    return writer
  }

  async #openWriter(to: QueueAddress): Promise<InboxWriter> {
    const partition = this.#partition
    const { log, directory, queue } = partition.host
    const header = { sender: `outbox/${queue.topicIds.history}/${partition.number}`, client: null }
    const onError = (err: unknown) =>
      partition.logger.warn({ err, to }, 'The outbox cannot reach a queue; it will try again')
    const destination = await partition.persist('reach a queue', () => directory.destination(to))
    return new InboxWriter(log, destination, { header: () => header, retry: { signal: partition.signal, onError } })
  }
}
