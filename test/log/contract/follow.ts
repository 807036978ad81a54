import { describe, expect, test } from 'vitest'
import { eventually, gate, records, textsOf, uniqueName, watch } from './fixture.js'

export function followContract({ open, withTopic }) {
  describe('follow', () => {
    test('hands over what is there and then what arrives, once each and in order', async () => {
      const { log, place } = await withTopic()
      await log.append(place, records('a', 'b', 'c'))
      const seen = watch(await open(), place, 1)
      await seen.reaches(['b', 'c'])
      const later = Array.from({ length: 30 }, (_, index) => String(index))
      for (const text of later) await log.append(place, records(text))
      await seen.reaches(['b', 'c', ...later])
      const positions = seen.pages.map((page) => page.next)
      expect(positions).toEqual([...new Set(positions)].sort((a, b) => a - b))
      expect(seen.pages.at(-1)).toMatchObject({ next: 33, end: 33 })
    })

    test('serves two followers of one place from their own offsets', async () => {
      const { log, place } = await withTopic()
      await log.append(place, records('a'))
      const [early, late] = [watch(log, place, 0), watch(log, place, 1)]
      await log.append(place, records('b'))
      await early.reaches(['a', 'b'])
      await late.reaches(['b'])
    })

    test('holds back one place, and no other, while a promise is pending', async () => {
      const { log, place, other } = await withTopic()
      const { open: release, opened } = gate()
      const held = watch(log, place, 0, () => opened)
      const free = watch(log, other, 0)
      await log.append(place, records('a'))
      await held.reaches(['a'])
      await log.append(place, records('b'))
      await log.append(other, records('x'))
      await free.reaches(['x'])
      expect(textsOf(held.records)).toEqual(['a'])
      release()
      await held.reaches(['a', 'b'])
    })

    test('makes no call after stop, or after close', async () => {
      const { log, place } = await withTopic()
      const closing = await open()
      const [stopped, closed, witness] = [watch(log, place, 0), watch(closing, place, 0), watch(log, place, 0)]
      await log.append(place, records('a'))
      await Promise.all([stopped.reaches(['a']), closed.reaches(['a'])])
      const unstarted = watch(log, place, 0)
      unstarted.subscription.stop()
      stopped.subscription.stop()
      await closing.close()
      await log.append(place, records('b'))
      await witness.reaches(['a', 'b'])
      expect([stopped, closed, unstarted].map((seen) => seen.pages.length)).toEqual([1, 1, 0])
      expect([stopped, closed, unstarted].flatMap((seen) => seen.errors)).toEqual([])
    })

    test('ends with whatever onPage threw or rejected with', async () => {
      const { log, place } = await withTopic()
      const error = new Error('The follower failed.')
      const throwing = watch(log, place, 0, () => {
        throw error
      })
      const rejecting = watch(log, place, 0, () => Promise.reject(error))
      const witness = watch(log, place, 0)
      await log.append(place, records('a'))
      await eventually(() => expect([throwing.errors, rejecting.errors]).toEqual([[error], [error]]))
      await log.append(place, records('b'))
      await witness.reaches(['a', 'b'])
      expect([throwing.pages.length, rejecting.pages.length]).toEqual([1, 1])
    })

    test('ends as missing or outOfRange, and never skips ahead', async () => {
      const { log, place } = await withTopic()
      await log.append(place, records('a', 'b'))
      await log.trim(place, 1)
      const ended = [watch(log, { topic: uniqueName(), partition: 0 }, 0), watch(log, place, 0), watch(log, place, 3)]
      const kinds = () => ended.map((seen) => seen.errors.map((error) => error.kind))
      await eventually(() => expect(kinds()).toEqual([['missing'], ['outOfRange'], ['outOfRange']]))
      expect(ended.flatMap((seen) => seen.pages)).toEqual([])
    })
  })
}
