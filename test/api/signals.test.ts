import { setTimeout as delay } from 'node:timers/promises'
import { signal, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { eventually, LOGS } from '../support/apps.js'
import { expectStatus, expectWaits, gate, stage } from './stage.js'

const item = signal('item')
const collect = workflow({
  name: 'collect',
  async run(ctx, count) {
    const items = []
    while (items.length < count) items.push(await ctx.receive(item))
    return items
  },
})
const patient = workflow({
  name: 'patient',
  run: async (ctx, timeout) => (await ctx.receive(item, { timeout })) ?? 'expired',
})
const register = [collect, patient]

/** The record that a signal was parked as, found the way an operator would: in the log. */
async function parkedSignals({ app, site }) {
  const ids = site.logs.filter(({ msg }) => msg.endsWith('is parked')).map(({ id }) => id)
  return Promise.all(ids.map((id) => app.handle(id).describe()))
}

describe.each(LOGS)('on %s', (log) => {
  test('signals sent before the start, with no worker and without pause arrive once and in order', async () => {
    const { app, restart } = await stage(log, { register })
    const run = app.handle('a')
    const numbers = Array.from({ length: 1000 }, (_, n) => n)
    const send = (from, to) => Promise.all(numbers.slice(from, to).map((n) => run.signal(item, n)))
    await send(0, 100)
    await expect(run.describe()).rejects.toMatchObject({ name: 'NotFoundError' })
    await restart()
    await Promise.all([send(100, 200), app.start(collect, 1000, { id: 'a' }), send(200, 500)])
    await Promise.all([send(500, 700), restart({}, () => send(700, 900))])
    await send(900, 1000)
    expect(await run.result()).toEqual(numbers)
  })
})

test('a signal that comes during a step waits, and those never read are counted', async () => {
  const { open, opened } = gate()
  const busy = workflow({ name: 'busy', run: (ctx) => ctx.step('first', () => opened).then(() => ctx.receive(item)) })
  const { app } = await stage('embedded', { register: [busy] })
  const run = await app.start(busy)
  await expectWaits(run, 'activity first')
  await Promise.all([run.signal('other'), run.signal(item, 1), run.signal(item, 2)])
  expect((await run.describe()).unreadSignals).toBe(3)
  open()
  expect(await run.result()).toBe(1)
  expect((await run.describe()).unreadSignals).toBe(2)
})

test('a receive that times out gives undefined, and leaves a later signal to the next', async () => {
  const twice = workflow({
    name: 'twice',
    async run(ctx) {
      const began = Date.now()
      const first = await ctx.receive(item, { timeout: 100 })
      const isEarly = Date.now() - began < 100
      await ctx.receive('go')
      return [first, isEarly, await ctx.receive(item, { timeout: 0 }), await ctx.receive(item, { timeout: 0 })]
    },
  })
  const { app } = await stage('embedded', { register: [twice] })
  const run = await app.start(twice)
  await expectWaits(run, 'signal go')
  await Promise.all([run.signal(item, 'late'), run.signal('go')])
  expect(await run.result()).toEqual([undefined, false, 'late', undefined])
})

test('a loop that polls with short timeouts loses no signal to a timeout that fires as it arrives', async () => {
  const polling = workflow({
    name: 'polling',
    async run(ctx) {
      const items = []
      while (items.length < 200) items.push(...[await ctx.receive(item, { timeout: 1 })].filter(Number.isInteger))
      return items
    },
  })
  const { app } = await stage('embedded', { register: [polling] })
  const run = await app.start(polling)
  const numbers = Array.from({ length: 200 }, (_, n) => n)
  for (const n of numbers) await Promise.all([run.signal(item, n), delay(n % 3)])
  expect(await run.result()).toEqual(numbers)
})

test('receives that wait together are served in the order they were made', async () => {
  const three = workflow({ name: 'three', run: (ctx) => Promise.all([1, 2, 3].map(() => ctx.receive(item))) })
  const { app } = await stage('embedded', { register: [three] })
  const run = await app.start(three)
  await Promise.all([false, null, undefined].map((value) => run.signal(item, value)))
  expect(await run.result()).toEqual([false, null, undefined])
})

test('a held signal that expires is parked, and a later run does not get it', async () => {
  const staged = await stage('embedded', { register }, { signalHold: 200 })
  const sentAt = Date.now()
  await staged.app.handle('a').signal(item, 'stale')
  await eventually(() => parkedSignals(staged)).toMatchObject([
    { kind: 'record', status: 'parked', name: 'item', error: { message: expect.stringMatching(/"a".*signalHold/) } },
  ])
  expect(Date.now() - sentAt).toBeGreaterThanOrEqual(200)
  expect(await staged.app.execute(patient, 0, { id: 'a' })).toBe('expired')
})

test('a signal that finds its run closed is parked with its value, and the next run does not get it', async () => {
  const staged = await stage('embedded', { register })
  const { app, restart } = staged
  const run = await app.start(collect, 0, { id: 'a' })
  await expectStatus(run, 'completed')
  await restart()
  await run.signal(item, 'late')
  await eventually(() => parkedSignals(staged)).toMatchObject([
    { status: 'parked', error: { message: expect.stringContaining('found run "a" closed') } },
  ])
  const [{ id }] = await parkedSignals(staged)
  expect((await app.handle(id).history())[0].input).toBe('late')
  expect(await app.execute(patient, 0, { id: 'a', ifClosed: 'allow' })).toBe('expired')
})
