import type { Place } from '../../log.js'
import { Code, Fault } from './faults.js'
import type { Call } from './wire.js'

const ALL_REPLICAS = -1
export const REPLICATION_WAIT_MS = 5000

export interface Addressed {
  readonly place: Place
  readonly batch: Buffer
}

/** Gives each batch's first offset, or its own fault, in the order given. A place may appear only once. */
export function produce(transactionalId: string | null, batches: readonly Addressed[]): Call<(number | Fault)[]> {
  const topics = new Map<string, Map<number, number>>()
  let sizeHint = 0
  batches.forEach(({ place, batch }, index) => {
    let partitions = topics.get(place.topic)
    if (!partitions) topics.set(place.topic, (partitions = new Map()))
    partitions.set(place.partition, index)
    sizeHint += batch.length + place.topic.length + 16
  })
  return {
    apiKey: 0,
    version: 8,
    sizeHint,
    write(out) {
      out.string(transactionalId).int16(ALL_REPLICAS).int32(REPLICATION_WAIT_MS).int32(topics.size)
      for (const [topic, partitions] of topics) {
        out.string(topic).int32(partitions.size)
        for (const [partition, index] of partitions) out.int32(partition).bytes(batches[index]!.batch)
      }
    },
    read(reply) {
      const outcomes: (number | Fault)[] = []
      reply.partitions((topic, partition) => {
        const code = reply.int16()
        const offset = reply.int64()
        // Past the append time and the log's start.
        const recordErrors = reply.skip(16).array(() => reply.skip(4).string())
        const detail = reply.string()
        const index = topics.get(topic)?.get(partition)
        if (index === undefined) return
        outcomes[index] = code === Code.NONE ? offset : new Fault(code, recordErrors[0] ?? detail, { topic })
      })
      return batches.map((_, index) => outcomes[index] ?? new Fault(Code.NO_REPLY, 'the reply left out the partition'))
    },
  }
}
