import type { Page, Place } from '../../log.js'
import { LOOKUPS, type Cluster } from '../net/cluster.js'
import { Code, Fault, intentAt, throwUnlessNone } from '../protocol/faults.js'
import { fetch, listOffset, LOG_END, LOG_START } from '../protocol/fetch.js'
import { decodePage } from '../records/decode-page.js'

export function read(cluster: Cluster, place: Place, offset: number): Promise<Page> {
  return cluster.persist(intentAt(`read offset ${offset} of`, place, 'Read'), () =>
    cluster.withLeader(place, async (leader) => {
      checkOffset(offset)
      const [fetched] = await leader.lane('reads').ask(fetch([{ place, offset }], 0))
      if (!fetched) throw new Fault(Code.NO_REPLY, 'the client is over its fetch quota')
      throwUnlessNone(fetched.code)
      return decodePage(fetched, offset)
    }),
  )
}

export function bounds(cluster: Cluster, place: Place): Promise<{ start: number; end: number }> {
  return cluster.persist(intentAt('find the bounds of', place, 'Describe'), async () => {
    const [start, end] = await listOffsets(cluster, place, LOG_START, LOG_END)
    return { start, end }
  })
}

export function offsetAt(cluster: Cluster, place: Place, timeMs: number): Promise<number> {
  // Negative times have other meanings to the broker.
  const time = Math.min(Math.max(0, Math.ceil(timeMs)), Number.MAX_SAFE_INTEGER)
  return cluster.persist(intentAt('find a time in', place, 'Describe'), async () => {
    // The end is taken first, so that a record that arrives between the two answers is not passed over.
    const [end, found] = await listOffsets(cluster, place, LOG_END, time)
    return found < 0 ? end : found
  })
}

export function checkOffset(offset: number): void {
  if (!Number.isSafeInteger(offset) || offset < 0) throw new Fault(Code.OFFSET_OUT_OF_RANGE, `${offset} is no offset`)
}

function listOffsets(cluster: Cluster, place: Place, first: number, second: number): Promise<[number, number]> {
  return cluster.withLeader(place, (leader) => {
    const lane = leader.lane(LOOKUPS)
    return Promise.all([lane.ask(listOffset(place, first)), lane.ask(listOffset(place, second))])
  })
}
