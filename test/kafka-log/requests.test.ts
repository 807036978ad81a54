import { describe, expect, test } from 'vitest'
import { eventually, gate, readAll, records, textsOf, uniqueName, watch } from '../log/contract/fixture.js'
import { Api, createTopic, failureOf, open, wiretap } from './fixture.js'

async function tapped(partitions = 1, config = {}) {
  const tap = wiretap()
  const log = await open({ socketFactory: tap.socketFactory, ...config })
  return { tap, log, places: await createTopic(log, { partitions }) }
}

const textsAt = async (log, place) => textsOf(await readAll(log, place))

describe('appends', () => {
  test('of different writers in one turn share a request to each leader, and fail apart', async () => {
    const { tap, log, places } = await tapped(8)
    const writers = await Promise.all(places.map(() => log.openWriter(uniqueName())))
    const tooLarge = [{ key: null, value: Buffer.alloc(1_100_000) }]
    const outcomes = await Promise.allSettled(
      writers.map((writer, index) => writer.append(places[index], index === 3 ? tooLarge : records('a'))),
    )
    expect(outcomes.map(({ value, reason }) => value ?? reason.kind)).toEqual([0, 0, 0, 'refused', 0, 0, 0, 0])
    const ports = tap.requests.filter(({ api }) => api === Api.produce).map(({ socket }) => socket.remotePort)
    expect(ports).toEqual([...new Set(ports)])
  })

  test('of different writers to one place in one turn both land', async () => {
    const { log, places } = await tapped()
    const writers = await Promise.all([1, 2, 3].map(() => log.openWriter(uniqueName())))
    const offsets = await Promise.all(writers.map((writer) => writer.append(places[0], records('a'))))
    expect(offsets.toSorted((a, b) => a - b)).toEqual([0, 1, 2])
  })

  test('that wait for one place share a batch, and a bad one among them fails alone', async () => {
    const { tap, log } = await tapped()
    const [place] = await createTopic(log, { settings: { 'cleanup.policy': 'compact' } })
    const texts = Array.from({ length: 100 }, (_, index) => String(index))
    const offsets = await Promise.all(texts.map((text) => log.append(place, records(text))))
    expect(offsets).toEqual(texts.map(Number))
    expect(tap.count(Api.produce)).toBeLessThanOrEqual(2)

    const batches = [records('a'), records('b'), [{ key: null, value: null }], [], records('c')]
    const outcomes = await Promise.allSettled(batches.map((batch) => log.append(place, batch)))
    expect(outcomes.map(({ value, reason }) => value ?? reason.kind)).toEqual([100, 101, 'refused', 'refused', 102])
  })

  test('land once when a reply is lost', async () => {
    const { tap, log, places } = await tapped()
    const writer = await log.openWriter(uniqueName())
    tap.once(Api.produce, 'cut')
    const appends = ['a', 'b'].map((text) => log.append(places[0], records(text)))
    expect(await Promise.all(appends)).toEqual([0, 1])
    tap.once(Api.produce, 'cut')
    expect(await writer.append(places[0], records('c'))).toBe(2)
    expect(await textsAt(log, places[0])).toEqual(['a', 'b', 'c'])
  })

  test('move to a new socket when theirs falls silent', async () => {
    const { tap, log, places } = await tapped(1, { requestTimeout: 1000 })
    tap.once(Api.produce, 'mute')
    expect(await log.append(places[0], records('a'))).toBe(0)
    expect(tap.requests.find(({ api }) => api === Api.produce).socket.destroyed).toBe(true)
    expect(await textsAt(log, places[0])).toEqual(['a'])
  })

  test('are not taken for a repeat of one that was written and yet failed', async ({ onTestFinished }) => {
    const { tap, log, places } = await tapped()
    const now = performance.now.bind(performance)
    onTestFinished(() => void delete performance.now)
    tap.fate = ({ api }) => {
      if (api !== Api.produce) return undefined
      performance.now = () => now() + 60_000
      return 'cut'
    }
    expect(await failureOf(log.append(places[0], records('in doubt')))).toMatchObject({ kind: 'unavailable' })
    tap.fate = () => undefined
    expect(await log.append(places[0], records('next'))).toBe(1)
    expect(await textsAt(log, places[0])).toEqual(['in doubt', 'next'])
  })

  test('are not held up by a bulk one', async () => {
    const { tap, log, places } = await tapped(4, { requestTimeout: 600_000 })
    tap.fate = ({ frame }) => (frame.includes('bulky') ? 'mute' : undefined)
    for (const [index, place] of places.slice(1, 3).entries()) {
      log.append(place, records('bulky'), { bulk: true }).catch(() => {})
      await eventually(() => expect(tap.count(Api.produce)).toBe(index + 1))
    }
    expect(await log.append(places[0], records('urgent'))).toBe(0)
  })
})

describe('a transaction', () => {
  test.each(['addPartitions', 'produce', 'endTransaction'])(
    'lands once when the reply to %s is lost, and the next one has a new epoch',
    async (api) => {
      const { tap, log, places } = await tapped()
      const [place] = places
      const writer = await log.openWriter(uniqueName())
      await writer.append(place, records('claim'))
      const initsBefore = tap.count(Api.initProducerId)
      tap.once(Api[api], 'cut')
      expect(await writer.transact([{ place, records: records('a') }])).toEqual([1])
      expect(await writer.append(place, records('b'))).toBe(3)
      expect(await writer.transact([{ place, records: records('c') }])).toEqual([4])
      expect(await writer.append(place, records('d'))).toBe(6)
      expect(tap.count(Api.initProducerId)).toBeGreaterThan(initsBefore)
      expect(await textsAt(log, place)).toEqual(['claim', 'a', 'b', 'c', 'd'])
    },
  )

  test('does not take the id back from a later holder when it needs a new epoch', async () => {
    const { tap, log, places } = await tapped()
    const batches = (text) => [{ place: places[0], records: records(text) }]
    const id = uniqueName()
    const first = await log.openWriter(id)
    tap.once(Api.endTransaction, 'cut')
    await first.transact(batches('first'))
    const second = await log.openWriter(id)
    expect(await failureOf(first.transact(batches('stale')))).toMatchObject({ kind: 'fenced' })
    await second.transact(batches('second'))
    expect(await textsAt(log, places[0])).toEqual(['first', 'second'])
  })

  test('gives up on a silent destination, names it, and frees the readers', async () => {
    const { tap, log, places } = await tapped()
    const [silent] = await createTopic(log)
    const writer = await log.openWriter(uniqueName())
    tap.fate = ({ frame }) => (frame.includes('unanswered') ? 'mute' : undefined)
    const call = writer.transact([
      { place: places[0], records: records('aborted') },
      { place: silent, records: records('aborted') },
      { place: silent, records: records('unanswered') },
    ])
    expect(await failureOf(call)).toMatchObject({ kind: 'unavailable', topic: silent.topic })
    expect(tap.count(Api.endTransaction)).toBeGreaterThan(0)
    await log.append(places[0], records('after'))
    await watch(log, places[0], 0).reaches(['after'])
  })
})

describe('follow', () => {
  test('asks for all places of a leader in one poll', async () => {
    const { tap, log, places } = await tapped(12)
    tap.fate = ({ api }) => (api === Api.fetch ? 'mute' : undefined)
    for (const place of places) watch(log, place, 0)
    await eventually(() => expect(tap.count(Api.fetch)).toBeGreaterThan(0))
    const ports = tap.requests.filter(({ api }) => api === Api.fetch).map(({ socket }) => socket.remotePort)
    expect(ports).toEqual([...new Set(ports)])
  })

  test('serves a new place, and one that was held, while a poll without them never returns', async () => {
    const { tap, log, places } = await tapped(1, { requestTimeout: 600_000 })
    const [idle] = await createTopic(log)
    tap.once(Api.fetch, 'mute')
    watch(log, idle, 0)
    await eventually(() => expect(tap.count(Api.fetch)).toBe(1))

    const hold = gate()
    const follower = watch(log, places[0], 0, () => hold.opened)
    await log.append(places[0], records('a'))
    await follower.reaches(['a'])
    await log.append(places[0], records('b'))
    hold.open()
    await follower.reaches(['a', 'b'])
  })

  test('keeps to a few sockets, and loses nothing, when places come and are held one by one', async () => {
    const { tap, log, places } = await tapped(12)
    const followers = []
    for (const place of places) {
      followers.push(watch(log, place, 0, () => new Promise((resolve) => setTimeout(resolve, place.partition))))
      await log.append(place, records('0'))
      await followers.at(-1).reaches(['0'])
    }
    const texts = Array.from({ length: 30 }, (_, index) => String(index))
    for (const text of texts.slice(1)) await Promise.all(places.map((place) => log.append(place, records(text))))
    await Promise.all(followers.map((follower) => follower.reaches(texts)))
    const sockets = new Set(tap.requests.filter(({ api }) => api === Api.fetch).map(({ socket }) => socket))
    expect(sockets.size).toBeLessThanOrEqual(4 * new Set([...sockets].map(({ remotePort }) => remotePort)).size)
  })

  test('serves a batch larger than a page before a busy place has been drained', async () => {
    const log = await open()
    const [busy, large] = await createTopic(log, { partitions: 2, settings: { 'max.message.bytes': '4000000' } })
    for (let count = 0; count < 12; count++) await log.append(busy, [{ key: null, value: Buffer.alloc(900_000) }])
    await log.append(large, [{ key: null, value: Buffer.alloc(3_000_000) }])
    const served = []
    watch(log, busy, 0, () => void served.push('busy'))
    watch(log, large, 0, () => void served.push('large'))
    await eventually(() => expect(served).toHaveLength(13))
    expect(served.at(-1)).toBe('busy')
  })
})
