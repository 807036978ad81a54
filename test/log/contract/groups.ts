import { describe, expect, test } from 'vitest'
import { eventually, gate, join, uniqueName } from './fixture.js'

export function groupContract({ open, withTopic }) {
  /** Two members of one group, on a log each, after a round that both took part in. */
  async function pair() {
    const { log, topic } = await withTopic()
    const [group, secondLog] = [uniqueName(), await open()]
    const a = join(log, group, topic, 'a')
    await a.sees('a')
    const b = join(secondLog, group, topic, 'b')
    await Promise.all([a.sees('a,b'), b.sees('a,b')])
    return { a, b, secondLog }
  }

  describe('a group', () => {
    test('gives a lone member its share, apart from other groups', async () => {
      const { log, topic } = await withTopic()
      const [a, b] = [join(log, uniqueName(), topic, 'a'), join(log, uniqueName(), topic, 'b')]
      await Promise.all([a.sees('a'), b.sees('b')])
      expect(a.shares).toEqual([{ partitions: [0, 1], data: Buffer.from('a') }])
      expect(await a.membership.confirm()).toBe(true)
    })

    test('gives each member the share that was meant for its status', async () => {
      const { a, b } = await pair()
      expect([a.partitions, b.partitions]).toEqual([[0], [1]])
      expect([await a.membership.confirm(), await b.membership.confirm()]).toEqual([true, true])
      expect([a.evictions, b.evictions, ...a.errors, ...b.errors]).toEqual([0, 0])
    })

    test('takes two members from one log, and hands out empty shares', async () => {
      const { log, topic } = await withTopic({}, 1)
      const group = uniqueName()
      const [a, b] = [join(log, group, topic, 'a', 1), join(log, group, topic, 'b', 1)]
      await Promise.all([a.sees('a,b'), b.sees('a,b')])
      expect([a.partitions, b.partitions]).toEqual([[0], []])
    })

    test('asks every member for its status again when one rejoins', async () => {
      const { a, b } = await pair()
      a.name = 'y'
      b.name = 'x'
      b.membership.rejoin()
      await Promise.all([a.sees('x,y'), b.sees('x,y')])
      expect([a.partitions, b.partitions]).toEqual([[1], [0]])
    })

    test('confirms nothing during a round, and runs another for a rejoin made during it', async () => {
      const { a, b } = await pair()
      const [assigning, release] = [gate(), gate()]
      a.beforeAssign = b.beforeAssign = () => {
        assigning.open()
        return release.opened
      }
      a.membership.rejoin()
      await assigning.opened
      expect([await a.membership.confirm(), await b.membership.confirm()]).toEqual([false, false])
      b.name = 'c'
      b.membership.rejoin()
      release.open()
      await Promise.all([a.sees('a,c'), b.sees('a,c')])
      await eventually(async () => expect(await a.membership.confirm()).toBe(true))
    })

    test('shares out again when a member leaves, and tells that member no more', async () => {
      const { a, b } = await pair()
      await a.membership.leave()
      const told = a.shares.length
      await b.sees('b')
      expect(b.partitions).toEqual([0, 1])
      expect(await a.membership.confirm()).toBe(false)
      await a.membership.leave()
      expect([a.shares.length, a.evictions]).toEqual([told, 0])
    })

    test("shares out again when a member's log closes", async () => {
      const { a, b, secondLog } = await pair()
      await secondLog.close()
      await a.sees('a')
      await expect(b.membership.leave()).resolves.toBeUndefined()
    })

    test('keeps the last offset committed for each partition, after its members have gone', async () => {
      const { log, topic } = await withTopic({}, 3)
      const { log: reader, topic: otherTopic } = await withTopic()
      const group = uniqueName()
      expect(await log.committedOffsets(group, topic)).toEqual([])
      const member = join(log, group, topic, 'a', 3)
      await member.sees('a')
      const kept = [
        { partition: 0, offset: 2 ** 40, metadata: 'größe' },
        { partition: 2, offset: 0, metadata: '' },
      ]
      await member.membership.commitOffsets([kept[0], { partition: 2, offset: 9, metadata: 'old' }])
      await member.membership.commitOffsets([kept[1]])
      await member.membership.leave()
      const committed = await reader.committedOffsets(group, topic)
      expect(committed.toSorted((a, b) => a.partition - b.partition)).toEqual(kept)
      expect(await reader.committedOffsets(group, otherTopic)).toEqual([])
      expect(await reader.committedOffsets(uniqueName(), topic)).toEqual([])
    })
  })
}
