import { partitionFor } from '#dist/core/partitioning.js'
import fc from 'fast-check'
import kafkajs from 'kafkajs'
import { expect, test } from 'vitest'

test.each([
  ['100:48069', 12, 9],
  ['TT0124', 15, 10],
  ['wu', 10, 0],
  ['fd7af248-ce5c-46a5-93d7-1c0c9005b99d', 32, 26],
])("the key %s among %i partitions goes where Java's client puts it", (key, partitions, expected) => {
  expect([partitionFor(key, partitions), partitionFor(Buffer.from(key), partitions)]).toEqual([expected, expected])
})

test('any key goes where kafkajs puts it', () => {
  const partitioner = kafkajs.Partitioners.DefaultPartitioner()
  const keys = fc.oneof(
    fc.string({ unit: 'grapheme' }),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  )
  fc.assert(
    fc.property(keys, fc.integer({ min: 1, max: 64 }), (key, count) => {
      const partitionMetadata = Array.from({ length: count }, (_, partitionId) => ({ partitionId, leader: 1 }))
      expect(partitionFor(key, count)).toBe(partitioner({ topic: 't', partitionMetadata, message: { key } }))
    }),
    { seed: 1, numRuns: 1000 },
  )
})
