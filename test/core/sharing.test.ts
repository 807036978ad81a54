import { sharePartitions } from '#dist/core/sharing.js'
import fc from 'fast-check'
import { expect, test } from 'vitest'

const SEEDED = { seed: 1, numRuns: 1000 }
const ROUNDS_MAX = 3
const range = (length) => Array.from({ length }, (_, index) => index)
const newcomer = (worker) => ({ worker, leaving: false, serving: [], warming: [], warm: [] })
const served = (members) => members.flatMap(({ serving }) => serving).sort((a, b) => a - b)

/** One rebalance, after which every member has done as it was told. */
const rebalance = (members, partitions) =>
  sharePartitions(members, partitions).map(({ serve, warm }, index) => ({
    ...members[index],
    serving: serve,
    warming: warm,
    warm,
  }))

const settle = (members, partitions) => range(ROUNDS_MAX).reduce((now) => rebalance(now, partitions), members)

/** Any state at all, even one in which several members believe that they serve a partition. One member stays. */
const groups = fc.integer({ min: 1, max: 24 }).chain((partitions) => {
  const some = fc.subarray(range(partitions))
  const member = fc.record({ leaving: fc.boolean(), serving: some, warming: some, isWarm: fc.boolean() })
  return fc.array(member, { minLength: 1, maxLength: 8 }).map((members) => ({
    partitions,
    members: members.map(({ leaving, serving, warming, isWarm }, index) => {
      const others = warming.filter((partition) => !serving.includes(partition))
      return {
        worker: `w${index}`,
        leaving: leaving && index > 0,
        serving,
        warming: others,
        warm: isWarm ? others : [],
      }
    }),
  }))
})

const assertForGroups = (check) => fc.assert(fc.property(groups, check), SEEDED)

test('each partition has exactly one server, and one that is served moves only to a member that is warm', () => {
  assertForGroups(({ members, partitions }) => {
    const next = rebalance(members, partitions)
    expect(served(next)).toEqual(range(partitions))
    for (const [index, { serving, warm }] of members.entries()) {
      const cold = next[index].serving.filter((partition) => !serving.includes(partition) && !warm.includes(partition))
      expect(cold.filter((partition) => served(members).includes(partition))).toEqual([])
    }
  })
})

test('a group soon settles, balanced over the members that stay', () => {
  assertForGroups(({ members, partitions }) => {
    const settled = settle(members, partitions)
    const again = rebalance(settled, partitions)
    expect(again).toEqual(settled)
    expect(settled.flatMap(({ warming }) => warming)).toEqual([])
    expect(served(settled.filter(({ leaving }) => leaving))).toEqual([])
    const loads = settled.filter(({ leaving }) => !leaving).map(({ serving }) => serving.length)
    expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1)
  })
})

test('a member that joins takes its share, and nothing else moves', () => {
  assertForGroups(({ members, partitions }) => {
    const before = settle(members, partitions).filter(({ leaving }) => !leaving)
    const after = settle([...before, newcomer('joiner')], partitions)
    for (const [index, { serving }] of before.entries())
      expect(serving).toEqual(expect.arrayContaining(after[index].serving))
    expect(after.at(-1).serving).toHaveLength(Math.floor(partitions / after.length))
  })
})

test('when a member leaves or dies, only its partitions move', () => {
  assertForGroups(({ members, partitions }) => {
    const [gone, ...rest] = settle([...members, newcomer('joiner')], partitions).filter(({ leaving }) => !leaving)
    for (const after of [settle(rest, partitions), settle([...rest, { ...gone, leaving: true }], partitions)]) {
      for (const [index, { serving }] of rest.entries())
        expect(after[index].serving).toEqual(expect.arrayContaining(serving))
    }
  })
})

test('a hand-over that has begun is carried through while the members stay the same', () => {
  const destinations = (members) =>
    members.map(({ serving, warming }) =>
      [
        ...new Set([
          ...serving.filter((partition) => !members.some((each) => each.warming.includes(partition))),
          ...warming,
        ]),
      ].sort(),
    )
  assertForGroups(({ members, partitions }) => {
    const begun = rebalance([...settle(members, partitions), newcomer('a'), newcomer('z')], partitions)
    const stillCold = begun.map((member) => ({ ...member, warm: [] }))
    expect(destinations(rebalance(stillCold, partitions))).toEqual(destinations(begun))
    expect(destinations(rebalance(begun, partitions))).toEqual(destinations(begun))
  })
})

test('members that are all leaving keep what they serve', () => {
  const members = [{ ...newcomer('a'), leaving: true, serving: [0, 2] }]
  expect(sharePartitions(members, 3)).toEqual([{ serve: [0, 2], warm: [] }])
})
