import { toMessage, type OutgoingRecord } from '../codec/message.js'
import { sizeOfMessage } from '../core/sizes.js'
import type { Message } from '../core/values.js'
import { pagesOf } from '../core/pages.js'
import { partitionFor } from '../core/partitioning.js'
import { checkTopic } from '../core/validate.js'
import type { Log } from '../log/log.js'
import type { Directory } from '../runtime/queue/directory.js'

/** Writes to users' own topics. */
export class Producer {
  readonly #log: Log
  readonly #directory: Directory
  readonly #maxPayload: number
  #turn = 0

  constructor(log: Log, directory: Directory, maxPayload: number) {
    this.#log = log
    this.#directory = directory
    this.#maxPayload = maxPayload
  }

  /** Checks every record before it sends any. */
  async produce(topic: string, records: readonly OutgoingRecord[]): Promise<void> {
    checkTopic(topic, 'The topic')
    const messages = records.map((record) => toMessage(record, this.#maxPayload, topic))
    const signalled = this.#directory.signalsAddress(topic)
    if (signalled) await this.#directory.queue(signalled)
    const { partitions } = await this.#directory.userTopic(topic)
    // The records of one call that have no key stay together, and so in order.
    const unkeyed = this.#turn++ % partitions
    const byPartition = new Map<number, Message[]>()
    for (const message of messages) {
      const partition = message.key ? partitionFor(message.key, partitions) : unkeyed
      if (!byPartition.get(partition)?.push(message)) byPartition.set(partition, [message])
    }
    const send = async ([partition, all]: [number, Message[]]) => {
      for (const batch of pagesOf(all, (message) => 24 + sizeOfMessage(message)))
        await this.#log.append({ topic, partition }, batch)
    }
    await Promise.all([...byPartition].map(send))
  }
}
