import { seededRandom } from '#dist/workflow/random.js'
import { activity, receiver, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { range } from '../faults/fleet.js'
import { eventually } from '../support/apps.js'
import { createRig, outage } from './rig.js'

const RUNS = 150
const FAULTS = 24

test.each([1, 2, 3])('writes that fail before or after landing lose and repeat nothing (seed %i)', async (seed) => {
  const rig = await createRig({ partitions: 4 })
  const random = seededRandom(`faults/${seed}`)
  let faults = 0
  async function unreliably(proceed) {
    const draw = faults < FAULTS ? random() : 1
    if (draw > 0.1) return proceed()
    faults++
    if (draw < 0.06) await proceed()
    throw outage()
  }
  const attempts = []
  const double = activity({
    name: 'double',
    run(ctx, n) {
      attempts.push(`${ctx.id}/${ctx.idempotencyKey}/${ctx.attempt}`)
      return 2 * n
    },
  })
  const sum = workflow({
    name: 'sum',
    async run(ctx, n) {
      const doubled = await Promise.all([ctx.call(double, n), ctx.call(double, 1)])
      const signalled = [await ctx.receive('add'), await ctx.receive('add')]
      void ctx.publish('sums', { key: ctx.id, value: 'first' })
      await ctx.sleep(5)
      await ctx.publish('sums', { key: ctx.id, value: 'second' })
      return [...doubled, ...signalled]
    },
  })
  const append = (proceed, { topic }) =>
    topic.endsWith('manifest') || topic.endsWith('replies') ? proceed() : unreliably(proceed)
  const flaky = await rig.connectThrough({ append, writer: { append: unreliably, transact: unreliably } })
  const app = await rig.connect()
  await flaky.worker({
    register: [sum, double],
    concurrency: 8,
    receivers: [
      receiver({
        name: 'numbers',
        topic: 'numbers',
        from: 'beginning',
        start: sum,
        id: ({ value }) => `sum-${Number(value)}`,
      }),
    ],
  })

  const ids = range(RUNS).map((n) => `sum-${n}`)
  for (const [n, id] of ids.entries()) {
    await app.produce('numbers', { value: n })
    await app.produce(
      rig.own('signals'),
      ['a', 'b'].map((value) => ({ key: id, value, headers: { signal: 'add' } })),
    )
  }
  const published = async () =>
    (await rig.records('sums').catch(() => [])).map(({ key, value }) => `${String(key)} ${JSON.parse(value)}`)
  await eventually(async () => (await published()).length, 50_000).toBeGreaterThanOrEqual(2 * RUNS)

  expect(await Promise.all(ids.map((id) => app.handle(id).result()))).toEqual(
    range(RUNS).map((n) => [2 * n, 2, 'a', 'b']),
  )
  const records = await published()
  for (const id of ids)
    expect(records.filter((each) => each.startsWith(`${id} `))).toEqual([`${id} first`, `${id} second`])
  for (const id of ids) expect(await app.handle(id).describe()).toMatchObject({ unreadSignals: 0 })
  // No worker died, so not even an activity ran twice.
  expect([attempts.length, new Set(attempts).size]).toEqual([2 * RUNS, 2 * RUNS])
  expect(faults).toBeGreaterThan(FAULTS / 2)
  await eventually(async () => (await rig.liveKeys()).filter((key) => !/\/(Position|Mark)\//.test(key))).toEqual([])
})

test('a start whose reply is lost is answered again with its first outcome, across a change of owner', async () => {
  const rig = await createRig()
  const wait = workflow({ name: 'wait', run: (ctx) => ctx.receive('go') })
  const app = await rig.connect()
  const mute = await rig.connectThrough({
    append: (proceed, { topic }) => (topic.endsWith('replies') ? Promise.resolve(0) : proceed()),
  })
  const first = await mute.worker({ register: [wait] })

  const outcomes = Promise.allSettled([
    app.start(wait, undefined, { id: 'one' }),
    app.start(wait, undefined, { id: 'one' }),
    app.start(wait, undefined, { id: 'one', ifOpen: 'attach' }),
  ])
  await eventually(async () => (await rig.liveKeys()).filter((key) => key.includes('/Outcomes/')).length).toBe(1)
  await first.stop()
  await app.worker({ register: [wait] })

  const [created, refused, attached] = await outcomes
  expect(created.value).toMatchObject({ created: true })
  expect(refused.reason).toMatchObject({ code: 'ALREADY_STARTED' })
  expect(attached.value).toMatchObject({ created: false, runId: created.value.runId })
  await created.value.describe()
  await eventually(async () => (await rig.liveKeys()).filter((key) => key.includes('/Outcomes/'))).toEqual([])
})

test("a client's batch that lands twice is applied once", async () => {
  const rig = await createRig()
  const wait = workflow({ name: 'wait', run: (ctx) => ctx.receive('go') })
  await (await rig.connect()).worker({ register: [wait] })
  const stuttering = await rig.connectThrough({ append: (proceed) => proceed().then(proceed) })
  const run = await stuttering.start(wait, undefined, { ifOpen: 'terminate' })
  await run.signal('other', 1)
  expect(await run.describe()).toMatchObject({ status: 'running', unreadSignals: 1 })
})

test('a decision too large for one batch counts only if all of it lands', async () => {
  const rig = await createRig()
  const measure = activity({ name: 'measure', run: (_, text) => text.length })
  const wide = workflow({
    name: 'wide',
    run: (ctx) => Promise.all(range(20).map(() => ctx.call(measure, 'x'.repeat(200_000)))),
  })
  let largeBatches = 0
  const append = (proceed, _, records) =>
    records.some(({ value }) => value?.length > 500_000) && ++largeBatches === 3 ? Promise.reject(outage()) : proceed()
  const app = await rig.connectThrough({ writer: { append } })
  await app.worker({ register: [wide, measure] })

  const run = await app.start(wide)
  expect(await run.result()).toEqual(range(20).map(() => 200_000))
  expect(largeBatches).toBeGreaterThan(5)
  await eventually(async () => (await rig.liveKeys()).filter((key) => key.startsWith('chunk/'))).toEqual([])
  expect((await run.history()).filter(({ type }) => type === 'stepScheduled')).toHaveLength(20)
})
