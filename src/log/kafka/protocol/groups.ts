import type { GroupOffset, Share } from '../../log.js'
import { Code, throwUnlessNone } from './faults.js'
import { Decoder, Encoder, type Call } from './wire.js'

export const SESSION_TIMEOUT_MS = 10_000
export const ROUND_TIMEOUT_MS = 30_000

// Kafka's tools show members, partitions and lag only for groups that speak the consumer protocol.
const PROTOCOL_TYPE = 'consumer'
const ASSIGNOR = 'odradek'
const LAYOUT_VERSION = 0

/** A member's standing in one round. */
export interface Seat {
  readonly group: string
  readonly generation: number
  readonly memberId: string
}

export interface Joined {
  readonly seat: Seat
  /** Empty unless this member is to share out. */
  readonly members: readonly { memberId: string; status: Buffer }[]
}

export interface Application {
  readonly group: string
  readonly topic: string
  readonly status: Uint8Array
  /** The broker starts a round only for a member whose bytes have changed, so each application differs in this. */
  readonly serial: number
}

/** With an empty `memberId`, the broker only hands out an id, and holds any round open until that id joins. */
export function joinGroup({ group, topic, status, serial }: Application, memberId: string): Call<Joined | string> {
  const userData = new Encoder().int32(serial | 0).raw(status)
  const subscription = new Encoder().int16(LAYOUT_VERSION).int32(1).string(topic).bytes(userData.finish())
  return {
    apiKey: 11,
    version: 5,
    write(out) {
      out.string(group).int32(SESSION_TIMEOUT_MS).int32(ROUND_TIMEOUT_MS).string(memberId).string(null)
      out.string(PROTOCOL_TYPE).int32(1).string(ASSIGNOR).bytes(subscription.finish())
    },
    read(reply) {
      const code = reply.skipThrottleTime().int16()
      const generation = reply.int32()
      reply.string() // The assignor.
      reply.string() // The leader.
      const seat = { group, generation, memberId: reply.string() }
      if (code === Code.MEMBER_ID_REQUIRED) return seat.memberId
      throwUnlessNone(code)
      const members = reply.array(() => {
        const id = reply.string()
        reply.string() // The static id.
        return { memberId: id, status: statusIn(reply.bytes()) }
      })
      return { seat, members }
    },
  }
}

function statusIn(subscription: Buffer): Buffer {
  const fields = new Decoder(subscription).skip(2)
  fields.array(() => fields.string())
  return fields.bytes().subarray(4)
}

export function syncGroup(seat: Seat, topic: string, shares: readonly (Share & { memberId: string })[]): Call<Share> {
  return {
    apiKey: 14,
    version: 3,
    write(out) {
      writeSeat(out, seat).string(null)
      out.array(shares, ({ memberId, partitions, data }) => {
        const assignment = new Encoder().int16(LAYOUT_VERSION).int32(1).string(topic)
        assignment.array(partitions, (partition) => assignment.int32(partition)).bytes(data)
        out.string(memberId).bytes(assignment.finish())
      })
    },
    read(reply) {
      throwUnlessNone(reply.skipThrottleTime().int16())
      const assignment = new Decoder(reply.bytes()).skip(2)
      return { partitions: assignment.partitions((_, partition) => partition), data: assignment.bytes() }
    },
  }
}

export function heartbeat(seat: Seat): Call<void> {
  return { apiKey: 12, version: 3, write: (out) => writeSeat(out, seat).string(null), read: readCode }
}

export function leaveGroup(group: string, memberId: string): Call<void> {
  return { apiKey: 13, version: 2, write: (out) => out.string(group).string(memberId), read: readCode }
}

export function offsetCommit(seat: Seat, topic: string, offsets: readonly GroupOffset[]): Call<void> {
  return {
    apiKey: 8,
    version: 5,
    write(out) {
      writeSeat(out, seat).int32(1).string(topic)
      out.array(offsets, ({ partition, offset, metadata }) => out.int32(partition).int64(offset).string(metadata))
    },
    read: (reply) => void reply.skipThrottleTime().partitions(() => throwUnlessNone(reply.int16())),
  }
}

export function offsetFetch(group: string, topic: string, partitionCount: number): Call<GroupOffset[]> {
  return {
    apiKey: 9,
    version: 4,
    write(out) {
      out.string(group).int32(1).string(topic).int32(partitionCount)
      for (let partition = 0; partition < partitionCount; partition++) out.int32(partition)
    },
    read(reply) {
      const offsets = reply.skipThrottleTime().partitions((_, partition) => {
        const entry = { partition, offset: reply.int64(), metadata: reply.string() }
        throwUnlessNone(reply.int16())
        return entry
      })
      throwUnlessNone(reply.int16())
      return offsets.filter(({ offset }) => offset >= 0).sort((a, b) => a.partition - b.partition)
    },
  }
}

function writeSeat(out: Encoder, { group, generation, memberId }: Seat): Encoder {
  return out.string(group).int32(generation).string(memberId)
}

function readCode(reply: Decoder): void {
  throwUnlessNone(reply.skipThrottleTime().int16())
}
