import { activity, CancelledError, NotFoundError, TimeoutError, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { createSite, eventually, LOGS } from '../support/apps.js'
import { errorOf, expectStatus, expectWaits, gate, stage } from './stage.js'

const double = activity({ name: 'double', run: (_, n) => 2 * n })
const quadruple = workflow({ name: 'quadruple', run: async (ctx, n) => ctx.call('double', await ctx.call(double, n)) })
const waiter = workflow({ name: 'waiter', run: (ctx) => ctx.receive('go') })
const register = [double, quadruple, waiter]

describe.each(LOGS)('on %s', (log) => {
  test('workflows and jobs start by definition, by contract and by name', async () => {
    const { app } = await stage(log, { register })
    const run = await app.start(quadruple, 1, { id: 'first' })
    expect(run).toMatchObject({ id: 'first', created: true, runId: expect.any(String) })
    expect(await run.result()).toBe(4)
    expect(await app.handle('first').result()).toBe(4)
    expect(await app.handle(quadruple, 'first').result()).toBe(4)
    expect(await app.execute('quadruple', 2)).toBe(8)
    expect(await app.execute(workflow({ name: 'quadruple' }), 3)).toBe(12)
    expect(await app.execute(double, 4)).toBe(8)
    expect(await app.execute('double', 5)).toBe(10)
    const numbers = Array.from({ length: 300 }, (_, n) => n)
    expect(await Promise.all(numbers.map((n) => app.execute(quadruple, n)))).toEqual(numbers.map((n) => 4 * n))
  })

  test('what is enqueued with no worker runs once when one comes, though its client has gone', async () => {
    const site = await createSite(log)
    const client = await site.connect()
    expect(await client.enqueue('count', 'first', { id: 'a' })).toEqual({ id: 'a' })
    await client.enqueue('count', 'repeat', { id: 'a' })
    const unawaited = client.enqueue('count', 'other')
    await client.close()

    const inputs = []
    const app = await site.connect()
    await app.worker({ register: [activity({ name: 'count', run: (_, input) => void inputs.push(input) })] })
    for (const id of ['a', (await unawaited).id]) await app.handle(id).result()
    await app.enqueue('count', 'after the close', { id: 'a' })
    await app.handle('a').result()
    expect(inputs.sort()).toEqual(['first', 'other'])
  })

  test('execute and result wait through a restart', async () => {
    const { app, restart } = await stage(log, { register })
    const executed = app.execute(waiter, undefined, { id: 'a' })
    const result = app.handle('a').result()
    await expectWaits(app.handle('a'), 'signal go')
    await restart({}, () => app.handle('a').signal('go', 7))
    expect(await Promise.all([executed, result])).toEqual([7, 7])
  })

  test('an id is unique within its queue and domain', async () => {
    const { app, site } = await stage(log, { register })
    const placed = activity({ name: 'double', queue: 'other', run: (_, n) => -1 * n })
    await app.worker({ queue: 'other', register: [placed] })
    const abroad = await site.connect({ domain: `${site.domain}-b` })
    await abroad.worker({ register })
    expect(await app.execute(double, 1, { id: 'a' })).toBe(2)
    expect(await app.execute(placed, 2, { id: 'a' })).toBe(-2)
    expect(await app.execute(double, 3, { id: 'a', domain: `${site.domain}-b` })).toBe(6)
    expect(await app.handle(placed, 'a').describe()).toMatchObject({ queue: 'other' })
    expect(await app.handle('a', { queue: 'other' }).result()).toBe(-2)
    expect(await abroad.handle('a').result()).toBe(6)
  })
})

test('an unknown id is not found', async () => {
  const { app } = await stage('embedded', { register })
  for (const read of ['result', 'describe', 'history']) {
    expect(await errorOf(app.handle('nobody')[read]())).toBeInstanceOf(NotFoundError)
  }
})

test('a caller that gives up, or closes its app, leaves the run going', async () => {
  const { app, site } = await stage('embedded', { register })
  const client = await site.connect()
  const run = await client.start(waiter)
  const began = performance.now()
  const timeout = await errorOf(run.result({ timeout: 150 }))
  expect(performance.now() - began).toBeGreaterThanOrEqual(150)
  expect(timeout).toBeInstanceOf(TimeoutError)
  expect(timeout).toMatchObject({ kind: 'wait', code: 'TIMEOUT' })

  const waiting = errorOf(run.result())
  await client.close()
  const afterwards = [
    client.start(waiter),
    client.enqueue(waiter),
    client.worker(),
    client.produce('topic', { value: 1 }),
    client.createTopic('topic'),
    run.signal('go'),
  ].map(errorOf)
  for (const error of await Promise.all([waiting, ...afterwards])) expect(error).toBeInstanceOf(CancelledError)
  await app.handle(run.id).signal('go', 'still here')
  expect(await app.handle(run.id).result()).toBe('still here')
})

test('concurrency bounds the attempts that run at once, and waiting workflows use no slot', async () => {
  const { open, opened } = gate()
  let [running, most] = [0, 0]
  const slow = activity({
    name: 'slow',
    async run() {
      most = Math.max(most, ++running)
      await opened
      running--
    },
  })
  const { app, worker } = await stage('embedded', { register: [slow, waiter], concurrency: 3 })
  await Promise.all(Array.from({ length: 5 }, () => app.start(waiter)))
  const jobs = await Promise.all(Array.from({ length: 10 }, () => app.start(slow)))
  await eventually(() => running).toBe(3)
  const statuses = await Promise.all(jobs.map(async (job) => (await job.describe()).status))
  expect(statuses.sort()).toEqual([...Array(7).fill('queued'), ...Array(3).fill('running')])
  expect(worker.health()).toMatchObject({ ok: true, state: 'running', runningAttempts: 3 })
  open()
  await Promise.all(jobs.map((job) => job.result()))
  expect(most).toBe(3)
})

test('a run records the build that started it', async () => {
  const { app, restart } = await stage('embedded', { register, build: 'v1' })
  const old = await app.start(waiter)
  await restart({ build: 'v2' })
  await old.signal('go')
  await expectStatus(old, 'completed')
  expect((await old.describe()).build).toBe('v1')
  expect((await (await app.start(waiter)).describe()).build).toBe('v2')
})

test('an activity can use the app, even to signal its own workflow', async () => {
  const caller = workflow({
    name: 'caller',
    async run(ctx) {
      await ctx.step('nested', async ({ id }) => app.handle(id).signal('go', await app.execute(quadruple, 2)))
      return ctx.receive('go')
    },
  })
  const { app } = await stage('embedded', { register: [...register, caller] })
  expect(await app.execute(caller)).toBe(8)
})
