import { setTimeout as sleep } from 'node:timers/promises'
import { activity, receiver, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { elapsedOn, open } from './open.js'

const double = activity({ name: 'double', run: (_, n) => 2 * n })
const ship = workflow({
  name: 'ship',
  async run(ctx, { n }) {
    await ctx.publish('shipped', { key: ctx.id, value: { n: await ctx.call(double, n) }, headers: { by: 'ship' } })
  },
})

test('records go through receivers, and published has what came out, awaited or not', async () => {
  const id = async ({ key }) => sleep(5, String(key))
  const orders = receiver({ name: 'orders', topic: 'orders', from: 'beginning', start: ship, id })
  const app = await open({ register: [ship, double], receivers: [orders] })
  expect(app.published('shipped')).toEqual([])
  await app.produce('orders', { key: 'a', value: { n: 2 } })
  const expected = [{ key: 'a', value: { n: 4 }, headers: { by: 'ship' } }]
  expect(app.published('shipped')).toStrictEqual(expected)

  await app.enqueue(ship, { n: 3 }, { id: 'b' })
  expect(await app.published('shipped')).toMatchObject([...expected, { key: 'b', value: { n: 6 } }])
  await app.restart()
  expect(await app.published('shipped')).toHaveLength(2)
})

test('published shows text, bytes and tombstones as they are', async () => {
  const app = await open()
  const bytes = Buffer.from([0xff, 0])
  await app.produce('mixed', [{ value: 'plain', format: 'text' }, { value: bytes, format: 'bytes' }, { key: 'gone' }])
  expect(app.published('mixed').map(({ key, value }) => [key, value])).toEqual([
    [null, 'plain'],
    [null, bytes],
    ['gone', null],
  ])
})

test('work for other queues and domains runs', async () => {
  const far = workflow({ name: 'far', domain: 'bank', queue: 'slow', run: (ctx, n) => ctx.call(double, n) })
  const near = workflow({
    name: 'near',
    run: async (ctx) => ctx.call(double, await ctx.call(far, 1), { queue: 'math' }),
  })
  const app = await open({ register: [near, far, double], domain: 'shop' })
  expect(await app.execute(near)).toBe(4)
})

test('with register, a definition that is left out waits for its code, as in production', async () => {
  const app = await open({ register: [ship] })
  const run = await app.start(ship, { n: 1 })
  await app.advance('1d')
  expect((await run.describe()).waitingOn).toMatchObject([{ kind: 'code', name: 'double' }])
  await app.restart({ register: [ship, double] })
  expect((await run.describe()).status).toBe('completed')
})

test('a result waits through a deploy that blocks its run, and one that mends it', async () => {
  const version = (first) =>
    workflow({ name: 'job', run: (ctx) => ctx.step(first, () => first).then(() => ctx.receive('go')) })
  const app = await open({ register: [version('reserve')] })
  const run = await app.start('job')
  const result = run.result()
  await app.restart({ register: [version('charge')] })
  await run.signal('go', 'done')
  await app.advance(0)
  expect(await run.describe()).toMatchObject({ status: 'blocked', error: { name: 'ReplayError' } })
  await app.restart({ register: [version('reserve')] })
  expect(await result).toBe('done')
  expect(elapsedOn(app)).toBe(0)
})

test('a restart keeps timers, and can change mocks', async () => {
  const later = workflow({ name: 'later', run: (ctx) => ctx.sleep('30s').then(() => ctx.call(double, 1)) })
  const signals = receiver({ name: 'signals', topic: 'signals', from: 'beginning', signal: 'go' })
  const app = await open({ mocks: { double: () => 'old' }, receivers: [signals] })
  const run = await app.start(later)
  await app.produce('signals', { key: run.id, value: 1 })
  await app.restart({ mocks: { double: () => 'new' } })
  expect(await run.result()).toBe('new')
  expect(elapsedOn(app)).toBe(30_000)
})

test('app.worker adds code until it is stopped', async () => {
  const app = await open({ register: [] })
  const worker = await app.worker({ queue: 'math', register: [double] })
  expect(await app.execute(double, 2, { queue: 'math' })).toBe(4)
  expect(worker.health()).toMatchObject({ ok: true, state: 'running' })
  await worker.stop()
  expect(worker.health().state).toBe('stopped')
  const job = await app.start(double, 2, { queue: 'math' })
  await app.advance('1h')
  expect((await job.describe()).status).toBe('queued')
})

test('bad options are refused, and a refused restart changes nothing', async () => {
  const twin = activity({ name: 'double', run: () => 0 })
  for (const options of [{ kafka: {} }, { mocks: { double: 4 } }, { register: [{}] }, { receivers: ['orders'] }])
    await expect(open(options)).rejects.toThrow(ValidationError)
  const app = await open({ register: [double] })
  await expect(app.restart({ register: [double, twin] })).rejects.toThrow('registered twice')
  await expect(app.worker({ register: [double, twin] })).rejects.toThrow('registered twice')
  expect(await app.execute(double, 1)).toBe(2)
})

test('close rejects what still waits, and later calls', async () => {
  const app = await open()
  const waiting = app.execute(workflow({ name: 'waiting', run: (ctx) => ctx.receive('never') })).catch(String)
  await app.advance(0)
  await app.close()
  expect(await waiting).toMatch(/closed/)
  await expect(app.advance(1)).rejects.toThrow(/closed/)
})
