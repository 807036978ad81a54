import { parseDuration } from '#dist/core/duration.js'
import { expect, test } from 'vitest'

test.each([
  [0, 0],
  [1500, 1500],
  [0.1, 1],
  ['0s', 0],
  ['250ms', 250],
  ['90s', 90_000],
  ['1.1s', 1100],
  ['5m', 300_000],
  ['1h30m', 5_400_000],
  ['1h 30m', 5_400_000],
  ['1m1ms', 60_001],
  ['30d', 2_592_000_000],
  ['2w', 1_209_600_000],
])('%j is %i ms', (duration, ms) => {
  expect(parseDuration(duration)).toBe(ms)
})

const BAD_VALUES = [-1, NaN, Infinity, 1e20, 5n, null, undefined, true, new Date(0), { seconds: 1 }]
const BAD_TEXTS = ['', '5', 's', '-1s', '1e3s', '1M', '1y', '1 s', '1sec', '1h30', '1,5s', '1s\n', '9999999d']

test.each([...BAD_VALUES, ...BAD_TEXTS])('%o is no duration', (duration) => {
  expect(parseDuration(duration)).toBeUndefined()
})
