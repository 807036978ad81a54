import type { Place } from '../../log.js'
import { Code, Fault, throwUnlessNone } from './faults.js'
import type { Call } from './wire.js'

/** The longest that a dead writer's open transaction holds up readers, before the broker's own sweep. */
const TRANSACTION_TIMEOUT_MS = 10_000

export interface Producer {
  readonly id: bigint
  readonly epoch: number
}

/** With `held`, the epoch is raised only if `held` is still the latest. Without, the caller takes over the id. */
export function initProducerId(transactionalId: string | null, held?: Producer): Call<Producer> {
  return {
    apiKey: 22,
    version: 3,
    write(out) {
      out.noTags().compactString(transactionalId).int32(TRANSACTION_TIMEOUT_MS)
      out.bigInt64(held?.id ?? -1n).int16(held?.epoch ?? -1)
      out.noTags()
    },
    read(reply) {
      throwUnlessNone(reply.skipTags().skipThrottleTime().int16())
      return { id: reply.bigInt64(), epoch: reply.int16() }
    },
  }
}

const TOPIC_CODES = new Set<number>([Code.UNKNOWN_TOPIC_OR_PARTITION, Code.TOPIC_AUTHORIZATION_FAILED])

export function addPartitions(transactionalId: string, producer: Producer, places: readonly Place[]): Call<void> {
  const topics = new Map<string, Set<number>>()
  for (const { topic, partition } of places) topics.set(topic, (topics.get(topic) ?? new Set<number>()).add(partition))
  return {
    apiKey: 24,
    version: 1,
    write(out) {
      out.string(transactionalId).bigInt64(producer.id).int16(producer.epoch)
      out.array([...topics], ([topic, partitions]) => out.string(topic).array([...partitions], (it) => out.int32(it)))
    },
    read(reply) {
      const outcomes = reply.skipThrottleTime().partitions((topic) => ({ topic, code: reply.int16() }))
      const failures = outcomes.filter(({ code }) => code !== Code.NONE)
      const cause = failures.find(({ code }) => code !== Code.OPERATION_NOT_ATTEMPTED) ?? failures[0]
      if (cause) throw new Fault(cause.code, '', { topic: TOPIC_CODES.has(cause.code) ? cause.topic : undefined })
    },
  }
}

export function endTransaction(transactionalId: string, producer: Producer, outcome: 'commit' | 'abort'): Call<void> {
  return {
    apiKey: 26,
    version: 1,
    write(out) {
      out.string(transactionalId).bigInt64(producer.id).int16(producer.epoch)
      out.int8(outcome === 'commit' ? 1 : 0)
    },
    read: (reply) => throwUnlessNone(reply.skipThrottleTime().int16()),
  }
}
