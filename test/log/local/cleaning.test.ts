import { statSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { Broker } from '#dist/log/local/broker.js'
import { clean } from '#dist/log/local/cleaner.js'
import { openLocalLog } from '#dist/log/local/index.js'
import { dataFile, LmdbStorage } from '#dist/log/local/lmdb-storage.js'
import { LocalLog } from '#dist/log/local/local-log.js'
import { systemClock, systemProcesses } from '#dist/log/local/system.js'
import { eventually, expectFailure, readAll, records, textsOf, uniqueName } from '../contract/fixture.js'
import { temporaryDirectories } from './directories.js'

const MINUTE = 60_000
const HOUR = 60 * MINUTE
const newDirectory = temporaryDirectories()

/** A log on disk whose time moves, and whose cleaner runs, only in `cleanAfter`. */
function setUp() {
  const directory = newDirectory()
  const time = { nowMs: Date.UTC(2030, 0) }
  const clock = { ...systemClock, nowMs: () => time.nowMs }
  const newId = () => crypto.randomUUID()
  const broker = new Broker({ storage: new LmdbStorage(directory), clock, processes: systemProcesses(), newId })
  const log = new LocalLog(broker, () => broker.close())
  onTestFinished(() => log.close())

  async function create(settings) {
    const topic = uniqueName()
    await log.createTopics([{ name: topic, partitions: 1, settings }])
    return { topic, partition: 0 }
  }

  async function cleanAfter(...delaysMs) {
    for (const delayMs of delaysMs) {
      time.nowMs += delayMs
      await clean(broker)
    }
  }

  async function contents(place) {
    const held = await readAll(log, place, (await log.bounds(place)).start)
    return held.map(({ offset, key, value }) => `${offset} ${key}=${value}`)
  }

  return { log, broker, time, create, cleanAfter, contents, fileSize: () => statSync(dataFile(directory)).size }
}

const set = (key, value) => ({ key, value: value === null ? null : Buffer.from(value) })

describe('compaction', () => {
  test('keeps the last record of each key as it was, and spares the last minute', async () => {
    const { log, create, cleanAfter, contents } = setUp()
    const place = await create({ 'cleanup.policy': 'compact' })
    const headers = [{ name: 'trace', value: Buffer.from('7') }]
    await log.append(place, [set('a', '1'), { ...set('b', '1'), headers }, set('c', '1')])
    await log.append(place, [set('a', '2')])
    await log.append(place, [set('a', '3'), set('c', '2')])
    const before = await readAll(log, place)
    await cleanAfter(0, MINUTE - 1)
    expect(await readAll(log, place)).toEqual(before)
    await log.append(place, [set('c', '3')])
    await cleanAfter(1)
    expect(await contents(place)).toEqual(['1 b=1', '4 a=3', '5 c=2', '6 c=3'])
    expect((await log.read(place, 0)).records[0]).toEqual(before[1])
    expect((await log.read(place, 2)).records[0].offset).toBe(4)
    expect(await log.bounds(place)).toEqual({ start: 0, end: 7 })
  })

  test('honours min.compaction.lag.ms, and tells long keys apart', async () => {
    const { log, create, cleanAfter } = setUp()
    const place = await create({ 'cleanup.policy': 'compact', 'min.compaction.lag.ms': String(HOUR) })
    const long = 'k'.repeat(3000)
    await log.append(place, [set(`${long}a`, '1'), set(`${long}b`, '2'), set(`${long}a`, '3')])
    await cleanAfter(0, HOUR - 1)
    expect(textsOf(await readAll(log, place))).toEqual(['1', '2', '3'])
    await cleanAfter(1)
    expect(textsOf(await readAll(log, place))).toEqual(['2', '3'])
  })

  test('keeps a tombstone for delete.retention.ms after the value has gone, however old it is', async () => {
    const { log, create, cleanAfter, contents } = setUp()
    const place = await create({ 'cleanup.policy': 'compact', 'delete.retention.ms': String(HOUR) })
    await log.append(place, [set('a', '1')])
    await log.append(place, [set('a', null)])
    await cleanAfter(1000 * HOUR, MINUTE, HOUR - 1)
    expect(await contents(place)).toEqual(['1 a=null'])
    await cleanAfter(1)
    expect(await log.read(place, 0)).toEqual({ records: [], next: 2, end: 2 })
    expect(await log.append(place, [set('a', '2')])).toBe(2)
  })

  test('gets through more keys than one pass can hold', async () => {
    const { log, create, cleanAfter } = setUp()
    const place = await create({ 'cleanup.policy': 'compact' })
    await log.append(place, [set('first', 'old')])
    for (let batch = 0; batch < 27; batch++) {
      const keys = Array.from({ length: 10_000 }, (_, index) => `${batch}.${index}`)
      await log.append(place, records(...keys))
    }
    await log.append(place, [set('first', 'new')])
    await cleanAfter(0, MINUTE, 0)
    const held = await readAll(log, place)
    expect([held.length, held[0].offset, held.at(-1).offset]).toEqual([270_001, 1, 270_001])
  })

  test('never changes what a reader ends up with, even when passes overlap', async () => {
    const { log, broker, time, create } = setUp()
    const write = fc.tuple(fc.constantFrom('a', 'b', 'c', 'd'), fc.constantFrom('1', '2', null))
    const step = fc.tuple(fc.array(write, { minLength: 1, maxLength: 4 }), fc.constantFrom(0, MINUTE, HOUR))
    const live = (writes) => new Map([...new Map(writes)].filter(([, value]) => value !== null))
    const property = fc.asyncProperty(fc.array(step, { minLength: 5, maxLength: 12 }), async (steps) => {
      const settings = { 'delete.retention.ms': String(MINUTE), 'min.cleanable.dirty.ratio': '0.1' }
      const place = await create({ 'cleanup.policy': 'compact', ...settings })
      const written = []
      const passes = []
      for (const [writes, delayMs] of steps) {
        written.push(...writes)
        const batch = writes.map(([key, value]) => set(key, value))
        await log.append(place, batch)
        time.nowMs += delayMs
        passes.push(clean(broker))
        const held = (await readAll(log, place)).map(({ key, value }) => [String(key), value && String(value)])
        expect(live(held)).toEqual(live(written))
      }
      await Promise.all(passes)
    })
    await fc.assert(property, { seed: 7, numRuns: 30 })
  })
})

describe('retention', () => {
  test.each(['delete', 'compact,delete'])('ends the records of a %s topic after retention.ms', async (policy) => {
    const { log, create, cleanAfter, contents } = setUp()
    const place = await create({ 'cleanup.policy': policy, 'retention.ms': String(HOUR) })
    await log.append(place, [set('a', '1')])
    await cleanAfter(HOUR)
    await log.append(place, [set('b', '1')])
    expect(await contents(place)).toEqual(['0 a=1', '1 b=1'])
    await cleanAfter(1)
    expect(await contents(place)).toEqual(['1 b=1'])
    await expectFailure(log.read(place, 0), 'outOfRange')
    await cleanAfter(HOUR)
    expect(await log.bounds(place)).toEqual({ start: 2, end: 2 })
    expect(await log.append(place, [set('c', '1')])).toBe(2)
  })

  test.each([{ 'retention.ms': '-1' }, { 'cleanup.policy': 'compact', 'retention.ms': '1' }])(
    'never ends records under %j',
    async (settings) => {
      const { log, create, cleanAfter, contents } = setUp()
      const place = await create(settings)
      await log.append(place, [set('a', '1')])
      await cleanAfter(10_000 * HOUR, 10_000 * HOUR)
      expect(await contents(place)).toEqual(['0 a=1'])
    },
  )

  test('keeps no more batches than retention.bytes needs', async () => {
    const { log, create, cleanAfter } = setUp()
    const place = await create({ 'retention.bytes': '25000' })
    for (let count = 0; count < 10; count++) await log.append(place, [set('a', 'x'.repeat(10_000))])
    await cleanAfter(0)
    expect(await log.bounds(place)).toEqual({ start: 7, end: 10 })
  })

  test('keeps the rest of a batch that is trimmed halfway', async () => {
    const { log, create, cleanAfter, contents } = setUp()
    const place = await create({})
    await log.append(place, [set('a', '1')])
    await log.append(place, [set('b', '1'), set('c', '1')])
    await log.trim(place, 2)
    await cleanAfter(0)
    expect(await contents(place)).toEqual(['2 c=1'])
  })

  test('finds a time after the clock has gone back', async () => {
    const { log, time, create } = setUp()
    const place = await create({})
    const startMs = time.nowMs
    for (const sinceStartMs of [10, 50, 20, 30, 20, 60]) {
      time.nowMs = startMs + sinceStartMs
      await log.append(place, [set('a', '1')])
    }
    const offsetsAt = (...times) => Promise.all(times.map((ms) => log.offsetAt(place, startMs + ms)))
    expect(await offsetsAt(10, 25, 55, 61)).toEqual([0, 1, 5, 6])
    await log.trim(place, 2)
    expect(await offsetsAt(25, 40)).toEqual([3, 5])
  })
})

describe('the data file', () => {
  test('stops growing under a steady flow that is trimmed, expired or compacted', async () => {
    const { log, create, cleanAfter, fileSize } = setUp()
    const trimmed = await create({ 'retention.ms': '-1' })
    const places = [trimmed, await create({ 'retention.ms': '1000' }), await create({ 'cleanup.policy': 'compact' })]
    const keys = Array.from({ length: 200 }, (_, index) => String(index))
    const sizes = []
    for (let round = 0; round < 60; round++) {
      await Promise.all(places.flatMap((place) => keys.map((key) => log.append(place, [set(key, 'x'.repeat(500))]))))
      await log.trim(trimmed, (await log.bounds(trimmed)).end)
      await cleanAfter(MINUTE)
      sizes.push(fileSize())
    }
    expect(sizes[59]).toBeLessThan(sizes[14] * 1.5)
  })

  test('is cleaned in the background of an open log', async () => {
    const log = await openLocalLog(newDirectory())
    onTestFinished(() => log.close())
    const place = { topic: 'brief', partition: 0 }
    await log.createTopics([{ name: place.topic, partitions: 1, settings: { 'retention.ms': '1' } }])
    await log.append(place, records('a'))
    await eventually(async () => expect(await log.bounds(place)).toEqual({ start: 1, end: 1 }))
  })
})
