import { randomBytes } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { eventually, expectFailure, expectTexts, readAll, records, uniqueName, watch } from './fixture.js'

export function writerContract({ open, withTopic }) {
  describe('a writer', () => {
    test('appends batches at the offsets it reports', async () => {
      const { log, place, other } = await withTopic()
      const writer = await log.openWriter(uniqueName())
      expect(await writer.append(place, records('a', 'b'))).toBe(0)
      expect(await writer.append(other, records('x'))).toBe(0)
      await log.append(place, records('c'))
      expect(await writer.append(place, records('d'))).toBe(3)
      await expectTexts(log, place, ['a', 'b', 'c', 'd'])
    })

    test('is fenced from a place once a later holder has written there, and not before', async () => {
      const { log, place, other } = await withTopic()
      const id = uniqueName()
      const stale = await log.openWriter(id)
      await stale.append(place, records('a'))
      const holder = await (await open()).openWriter(id)
      expect(await stale.append(place, records('late'))).toBe(1)
      expect(await holder.append(place, records('claim'))).toBe(2)
      expect(await stale.append(other, records('elsewhere'))).toBe(0)
      await expectFailure(stale.append(place, records('lost')), 'fenced')
      expect(await holder.append(place, records('b'))).toBe(3)
      await expectTexts(log, place, ['a', 'late', 'claim', 'b'])
    })

    test("is fenced by a later holder's transaction, and not by another id", async () => {
      const { log, place } = await withTopic()
      const id = uniqueName()
      const stale = await log.openWriter(id)
      const stranger = await log.openWriter(uniqueName())
      await stranger.append(place, records('a'))
      await stale.append(place, records('b'))
      await (await log.openWriter(id)).transact([{ place, records: records('c') }])
      await expectFailure(stale.append(place, records('lost')), 'fenced')
      await stranger.append(place, records('d'))
      await expectTexts(log, place, ['a', 'b', 'c', 'd'])
    })

    test('keeps alive with at most one offset and no record, and its fence stands', async () => {
      const { log, place } = await withTopic({ 'cleanup.policy': 'compact' })
      const id = uniqueName()
      const stale = await log.openWriter(id)
      const holder = await log.openWriter(id)
      await holder.append(place, records('a'))
      await holder.keepAlive(place)
      expect([1, 2]).toContain(await holder.append(place, records('b')))
      await expectFailure(stale.append(place, records('lost')), 'fenced')
      await expectTexts(log, place, ['a', 'b'])
    })

    test('is refused an oversized batch, after which a new writer carries on', async () => {
      const { log, place } = await withTopic({ 'max.message.bytes': '10000' })
      const id = uniqueName()
      const writer = await log.openWriter(id)
      await expectFailure(writer.append(place, [{ key: null, value: randomBytes(11_000) }]), 'refused', place.topic)
      expect(await (await log.openWriter(id)).append(place, records('a'))).toBe(0)
    })
  })

  describe('a transaction', () => {
    test('lands batches across topics, in order where a place repeats', async () => {
      const { log, place } = await withTopic()
      const { place: second } = await withTopic()
      const writer = await log.openWriter(uniqueName())
      await log.append(second, records('w'))
      const offsets = await writer.transact([
        { place, records: records('a', 'b') },
        { place: second, records: records('x') },
        { place, records: records('c') },
      ])
      expect(offsets).toEqual([0, 1, 2])
      await expectTexts(log, place, ['a', 'b', 'c'])
      await expectTexts(log, second, ['w', 'x'])
    })

    test('mixes with plain appends, and readers move past its markers', async () => {
      const { log, place } = await withTopic()
      const writer = await log.openWriter(uniqueName())
      const seen = watch(log, place, 0)
      const offsets = [
        ...(await writer.transact([{ place, records: records('a') }])),
        await writer.append(place, records('b')),
        ...(await writer.transact([{ place, records: records('c') }])),
        ...(await writer.transact([{ place, records: records('d') }])),
      ]
      await seen.reaches(['a', 'b', 'c', 'd'])
      expect(seen.records.map((record) => record.offset)).toEqual(offsets)
      const { end } = await log.bounds(place)
      await eventually(() => expect(seen.pages.at(-1)).toMatchObject({ next: end, end }))
      expect(await log.read(place, offsets[3] + 1)).toEqual({ records: [], next: end, end })
    })

    test('is fenced as soon as there is a later holder', async () => {
      const { log, place } = await withTopic()
      const id = uniqueName()
      const stale = await log.openWriter(id)
      await (await open()).openWriter(id)
      await expectFailure(stale.transact([{ place, records: records('lost') }]), 'fenced')
      expect(await readAll(log, place)).toEqual([])
    })

    test.each([
      ['refused', (other) => ({ place: other, records: [{ key: null, value: null }] })],
      ['missing', () => ({ place: { topic: uniqueName(), partition: 0 }, records: records('x') })],
    ])('shows none of its batches when one is %s', async (kind, badBatch) => {
      const { log, place, other } = await withTopic({ 'cleanup.policy': 'compact' })
      const id = uniqueName()
      const seen = watch(log, place, 0)
      const writer = await log.openWriter(id)
      const bad = badBatch(other)
      await expectFailure(writer.transact([{ place, records: records('lost') }, bad]), kind, bad.place.topic)
      await (await log.openWriter(id)).append(place, records('after'))
      await seen.reaches(['after'])
      await expectTexts(log, place, ['after'])
    })
  })
}
