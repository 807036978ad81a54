import { randomBytes } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { eventually, expectFailure, readAll, records, textsOf, uniqueName } from './fixture.js'

export function recordContract({ open, withTopic }) {
  describe('topics', () => {
    test('are described alike by every log, each with its own id', async () => {
      const { log, topic } = await withTopic({}, 3)
      const second = await withTopic()
      const info = await log.describeTopic(topic)
      expect(info).toEqual({ id: expect.stringMatching(/^[\w-]+$/), partitions: 3 })
      expect(await second.log.describeTopic(topic)).toEqual(info)
      expect((await log.describeTopic(second.topic)).id).not.toBe(info.id)
    })

    test('are seen once another log has created them', async () => {
      const [log, creator, name] = [await open(), await open(), uniqueName()]
      expect(await log.describeTopic(name)).toBeUndefined()
      await creator.createTopics([{ name, partitions: 1, settings: {} }])
      expect(await log.describeTopic(name)).toMatchObject({ partitions: 1 })
    })

    test('can be created by several logs at once, and used straight away', async () => {
      const logs = [await open(), await open(), await open()]
      const specs = [uniqueName(), uniqueName()].map((name) => ({ name, partitions: 2, settings: {} }))
      const offsets = await Promise.all(
        logs.map(async (log) => {
          await log.createTopics(specs)
          return log.append({ topic: specs[1].name, partition: 1 }, records('a'))
        }),
      )
      expect(offsets.sort()).toEqual([0, 1, 2])
    })

    test('are left as they are when they exist', async () => {
      const { log, topic, place } = await withTopic({ 'retention.ms': '3600000' })
      await log.append(place, records('a'))
      const before = await log.describeTopic(topic)
      const added = uniqueName()
      await log.createTopics([topic, added].map((name) => ({ name, partitions: 5, settings: {} })))
      expect(await log.describeTopic(topic)).toEqual(before)
      expect(await log.describeTopic(added)).toMatchObject({ partitions: 5 })
      expect(await log.topicSettings(topic)).toMatchObject({ 'retention.ms': '3600000' })
      expect(textsOf(await readAll(log, place))).toEqual(['a'])
    })

    test('report their settings, defaults included', async () => {
      const { log, topic } = await withTopic({ 'cleanup.policy': 'compact' })
      expect(await log.topicSettings(topic)).toMatchObject({
        'cleanup.policy': 'compact',
        'retention.ms': expect.stringMatching(/^-?\d+$/),
        'delete.retention.ms': expect.stringMatching(/^\d+$/),
        'max.message.bytes': expect.stringMatching(/^\d+$/),
      })
    })

    test('are named when they, or a partition, are missing, and are not created by use', async () => {
      const { log, topic } = await withTopic()
      const absent = uniqueName()
      const failures = [
        { topic: absent, partition: 0 },
        { topic, partition: 2 },
      ].flatMap((place) =>
        [
          log.append(place, records('a')),
          log.read(place, 0),
          log.bounds(place),
          log.offsetAt(place, 0),
          log.trim(place, 0),
        ].map((call) => expectFailure(call, 'missing', place.topic)),
      )
      await Promise.all([...failures, expectFailure(log.topicSettings(absent), 'missing', absent)])
      expect(await log.describeTopic(absent)).toBeUndefined()
    })
  })

  describe('append and read', () => {
    test('count offsets from zero in each partition', async () => {
      const { log, place, other } = await withTopic()
      expect(await log.bounds(place)).toEqual({ start: 0, end: 0 })
      expect(await log.append(place, records('a', 'b'))).toBe(0)
      expect(await log.append(other, records('x'))).toBe(0)
      expect(await log.append(place, records('c'), { bulk: true })).toBe(2)
      expect(await log.bounds(place)).toEqual({ start: 0, end: 3 })
      const read = await readAll(await open(), place)
      expect(read.map((record) => record.offset)).toEqual([0, 1, 2])
      expect(textsOf(read)).toEqual(['a', 'b', 'c'])
    })

    test('keep keys, values and headers exactly, telling null from empty', async () => {
      const { log, place } = await withTopic()
      const empty = Buffer.alloc(0)
      const headers = [
        { name: 'größe', value: Buffer.from([0, 255]) },
        { name: 'twice', value: null },
        { name: 'twice', value: empty },
      ]
      const written = [
        { key: Buffer.alloc(4), value: randomBytes(300), headers },
        { key: null, value: empty, headers: [] },
        { key: empty, value: null, headers: [] },
        { key: randomBytes(5000), value: empty, headers: [] },
      ]
      await log.append(place, [...written, { key: 'ключ🔑', value: null }])
      const expected = [...written, { key: Buffer.from('ключ🔑'), value: null, headers: [] }]
      expect(await readAll(log, place)).toEqual(
        expected.map((record, offset) => ({ ...record, offset, timestamp: expect.any(Number) })),
      )
    })

    test('land calls in the order made', async () => {
      const { log, place } = await withTopic()
      const texts = Array.from({ length: 200 }, (_, index) => String(index))
      const offsets = await Promise.all(
        texts.map((text, index) => log.append(place, records(text), { bulk: index % 50 === 7 })),
      )
      expect(offsets).toEqual(texts.map(Number))
      expect(textsOf(await readAll(log, place))).toEqual(texts)
    })

    test('keep each batch whole when logs race', async () => {
      const { log, place } = await withTopic()
      const logs = [log, await open()]
      const batches = Array.from({ length: 40 }, (_, index) => [`${index}a`, `${index}b`, `${index}c`])
      const offsets = await Promise.all(batches.map((texts, index) => logs[index % 2].append(place, records(...texts))))
      const read = textsOf(await readAll(log, place))
      expect(read).toHaveLength(120)
      expect(offsets.map((offset) => read.slice(offset, offset + 3))).toEqual(batches)
    })

    test('start in the middle of a batch, give an empty page at the end, and fail past it', async () => {
      const { log, place } = await withTopic()
      await log.append(place, records('a', 'b', 'c'))
      const page = await log.read(place, 1)
      expect(textsOf(page.records)).toEqual(['b', 'c'])
      expect(page).toMatchObject({ next: 3, end: 3 })
      expect(await log.read(place, 3)).toEqual({ records: [], next: 3, end: 3 })
      await expectFailure(log.read(place, 4), 'outOfRange', place.topic)
    })

    test('page through megabytes of large batches', async () => {
      const { log, place } = await withTopic({ 'max.message.bytes': '4000000' })
      const values = [900_000, 3_000_000, 10, 900_000, 900_000].map((size) => randomBytes(size))
      for (const value of values) await log.append(place, [{ key: null, value }])
      const read = await readAll(log, place)
      expect(read.map((record, index) => record.value.equals(values[index]))).toEqual(values.map(() => true))
    })

    test('refuse a whole batch over max.message.bytes, and no other', async () => {
      const { log, place } = await withTopic({ 'max.message.bytes': '10000' })
      const large = () => ({ key: null, value: randomBytes(6000) })
      const [before, , after] = await Promise.all([
        log.append(place, [large()]),
        expectFailure(log.append(place, [large(), large()]), 'refused', place.topic),
        log.append(place, [large()]),
      ])
      expect([before, after]).toEqual([0, 1])
      expect(await log.bounds(place)).toEqual({ start: 0, end: 2 })
    })

    test('refuse a whole batch with a null key on a compacted topic, and no other', async () => {
      const { log, place } = await withTopic({ 'cleanup.policy': 'compact' })
      await Promise.all([
        log.append(place, records('a')),
        expectFailure(log.append(place, [...records('b'), { key: null, value: null }]), 'refused', place.topic),
        log.append(place, records('c')),
      ])
      expect(textsOf(await readAll(log, place))).toEqual(['a', 'c'])
    })
  })

  describe('offsetAt', () => {
    test('finds the first record at or after a time, or the end', async () => {
      const { log, place } = await withTopic()
      expect(await log.offsetAt(place, 0)).toBe(0)
      for (const text of ['a', 'b', 'c']) {
        await log.append(place, records(text, text))
        const appendedAt = Date.now()
        await eventually(() => expect(Date.now()).toBeGreaterThan(appendedAt + 1))
      }
      const read = await readAll(log, place)
      for (const time of [0, ...read.flatMap(({ timestamp }) => [timestamp, timestamp + 1])]) {
        expect(await log.offsetAt(place, time)).toBe(read.find((record) => record.timestamp >= time)?.offset ?? 6)
      }
    })
  })

  describe('trim', () => {
    test.each(['delete', 'compact,delete'])('moves the start of a %s topic, forwards only', async (policy) => {
      const { log, place } = await withTopic({ 'cleanup.policy': policy })
      await log.append(place, records('a', 'b', 'c'))
      await log.trim(place, 2)
      await log.trim(place, 1)
      expect(await log.bounds(place)).toEqual({ start: 2, end: 3 })
      expect(textsOf(await readAll(log, place, 2))).toEqual(['c'])
      expect(await log.offsetAt(place, 0)).toBe(2)
      await expectFailure(log.read(place, 1), 'outOfRange', place.topic)
    })

    test('never frees offsets for reuse, and cannot pass the end', async () => {
      const { log, place } = await withTopic()
      await log.append(place, records('a', 'b'))
      await expectFailure(log.trim(place, 3), 'outOfRange', place.topic)
      await log.trim(place, 2)
      expect(await log.bounds(place)).toEqual({ start: 2, end: 2 })
      expect(await log.append(place, records('c'))).toBe(2)
    })

    test('is refused on a topic that is only compacted', async () => {
      const { log, place } = await withTopic({ 'cleanup.policy': 'compact' })
      await log.append(place, records('a'))
      await expectFailure(log.trim(place, 1), 'refused', place.topic)
      expect(await log.bounds(place)).toEqual({ start: 0, end: 1 })
    })
  })

  describe('close', () => {
    test('rejects the calls in flight and all later ones, and leaves other logs working', async () => {
      const { log, topic, place, other } = await withTopic()
      const survivor = await open()
      const writer = await log.openWriter(uniqueName())
      await Promise.all([expectFailure(log.append(other, records('a')), 'closed'), log.close()])
      await expectFailure(log.append(place, records('b')), 'closed')
      await expectFailure(log.read(place, 0), 'closed')
      await expectFailure(log.describeTopic(topic), 'closed')
      await expectFailure(writer.append(place, records('c')), 'closed')
      expect(await survivor.append(place, records('d'))).toBe(0)
    })
  })
}
