import { activity, AlreadyStartedError, TerminatedError, TimeoutError, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, eventually, expectStatus, expectWaits, gate, onEveryLog, range, statusOf } from './stage.js'

class Declined extends Error {
  reason = 'no funds'
}

const double = workflow({ name: 'double', run: (ctx, value) => ctx.step('double', () => 2 * value) })
const waiter = workflow({ name: 'waiter', run: (ctx) => ctx.receive('go') })

onEveryLog((launch) => {
  test('children are called by definition, contract and name, under ids made from the parent', async () => {
    const parent = workflow({
      name: 'parent',
      async run(ctx) {
        const first = await ctx.call(double, 1)
        const rest = [ctx.call(workflow({ name: 'double' }), 2), ctx.call('double', 3, { key: 'three' })]
        return [first, ...(await Promise.all(rest))]
      },
    })
    const { app } = await launch([parent, double])
    expect(await app.execute(parent, undefined, { id: 'p' })).toEqual([2, 4, 6])
    const ids = ['p/double/1', 'p/double/2', 'p/double/key:three']
    expect(await Promise.all(ids.map((id) => app.handle(id).result()))).toEqual([2, 4, 6])
  })

  test('calls reach other queues and domains, and wait for a worker there', async () => {
    const triple = activity({ name: 'triple', run: (_, value) => 3 * value })
    const parent = workflow({
      name: 'parent',
      run: (ctx, domain) =>
        Promise.all([
          ctx.call(activity({ name: 'triple', queue: 'heavy' }), 1),
          ctx.call('triple', 2, { queue: 'heavy' }),
          ctx.call(workflow({ name: 'double', domain }), 4),
          ctx.call('triple', 5, { domain }),
        ]),
    })
    const { app, site, addWorker } = await launch([parent])
    const domain = `${site.domain}-bank`
    const run = await app.start(parent, domain)
    await expectWaits(run, 'activity triple', 'child triple', 'child double', 'child triple')
    await Promise.all([
      addWorker({ queue: 'heavy', register: [triple] }),
      addWorker({ register: [double, triple] }, { domain }),
    ])
    expect(await run.result()).toEqual([3, 6, 8, 15])
  })

  test("a child's failure, termination and timeout reach the parent, and a duplicate id throws there", async () => {
    const failing = workflow({ name: 'failing', run: () => Promise.reject(new Declined()) })
    const parent = workflow({
      name: 'parent',
      async run(ctx) {
        const victim = await ctx.start(waiter, undefined, { id: 'victim' })
        const outcomes = await Promise.allSettled([
          ctx.call(waiter, undefined, { id: 'victim' }),
          ctx.start(waiter, undefined, { id: 'victim' }),
          ctx.call(waiter, undefined, { id: ctx.id }),
          ctx.call(failing),
          ctx.call(waiter, undefined, { timeouts: { run: 20 } }),
          victim.terminate('enough').then(() => victim.result()),
        ])
        return outcomes.map(({ reason }) => reason)
      },
    })
    const { app } = await launch([parent, waiter, failing], { errors: [Declined] })
    const errors = await app.execute(parent)
    const classes = [AlreadyStartedError, AlreadyStartedError, ValidationError, Declined, TimeoutError, TerminatedError]
    expect(errors.map((error) => error.constructor)).toEqual(classes)
    expect(errors.slice(3)).toMatchObject([{ reason: 'no funds' }, { kind: 'run' }, { message: /enough/ }])
  })

  test.each(['returns', 'is terminated', 'continues as new'])(
    'each parentClose holds if the parent %s',
    async (how) => {
      const parent = workflow({
        name: 'parent',
        async run(ctx, isSecond) {
          if (isSecond) return
          await ctx.start('waiter', undefined, { id: 'default' })
          for (const id of ['terminate', 'cancel', 'abandon'])
            await ctx.start(waiter, undefined, { id, parentClose: id })
          await ctx.receive('close')
          if (how === 'continues as new') return ctx.continueAsNew(true)
        },
      })
      const { app } = await launch([parent, waiter])
      const run = await app.start(parent)
      await expectWaits(run, 'signal close')
      await (how === 'is terminated' ? run.terminate() : run.signal('close'))
      const statuses = () => Promise.all(['default', 'terminate', 'cancel'].map((id) => statusOf(app.handle(id))))
      await eventually(statuses).toEqual(['terminated', 'terminated', 'cancelled'])
      await app.handle('abandon').signal('go', 'alive')
      expect(await app.handle('abandon').result()).toBe('alive')
    },
  )

  test('a job outlives the workflow that started it, awaited or not', async () => {
    const { open, opened } = gate()
    const email = activity({ name: 'email', run: (_, to: string) => opened.then(() => `sent to ${to}`) })
    const parent = workflow({
      name: 'parent',
      async run(ctx) {
        await ctx.start(email, 'a', { id: 'a' })
        void ctx.start('email', 'b', { id: 'b' })
      },
    })
    const { app } = await launch([parent, email])
    await app.execute(parent)
    await eventually(() => statusOf(app.handle('b'))).toBe('running')
    open()
    expect(await Promise.all([app.handle('a').result(), app.handle('b').result()])).toEqual(['sent to a', 'sent to b'])
  })

  test('a parent that attached to a run shares its result, and does not end it', async () => {
    const parent = workflow({
      name: 'parent',
      run: (ctx) => ctx.call(waiter, undefined, { id: 'shared', ifOpen: 'attach', ifClosed: 'attach' }),
    })
    const { app } = await launch([parent, waiter])
    const shared = await app.start(waiter, undefined, { id: 'shared' })
    const [terminated, cancelled, patient] = await Promise.all(range(3).map(() => app.start(parent)))
    await expectWaits(cancelled, 'child waiter')
    await Promise.all([terminated.terminate(), cancelled.cancel()])
    await expectStatus(cancelled, 'cancelled')
    await shared.signal('go', 7)
    expect([await patient.result(), await app.execute(parent)]).toEqual([7, 7])
  })

  test('a workflow signals, queries, updates and awaits other runs through handles', async () => {
    const tally = workflow({
      name: 'tally',
      async run(ctx, total) {
        ctx.onSignal('add', (amount) => (total += amount))
        ctx.onQuery('total', () => total)
        ctx.onUpdate('scale', (factor) => (total *= factor))
        return (await ctx.receive('next')) === 'again' ? ctx.continueAsNew(total) : total
      },
    })
    const parent = workflow({
      name: 'parent',
      async run(ctx) {
        const child = await ctx.start(tally, 1)
        const result = child.result()
        await child.signal('add', 2, { dedupeKey: 'a' })
        await ctx.handle(tally, child.id).signal('add', 2, { dedupeKey: 'a' })
        const seen = [child.created, await child.query('total'), await child.update('scale', 10)]
        await child.signal('next', 'again')
        await child.signal('next', 'stop')
        const refused = [child.query('nope'), ctx.handle('nobody').result(), ctx.handle('nobody').cancel()]
        const names = await Promise.all(refused.map((each) => each.catch(({ name }) => name)))
        return [...seen, await result, await ctx.handle(child.id).result(), ...names]
      },
    })
    const { app } = await launch([parent, tally])
    expect(await app.execute(parent)).toEqual([
      true,
      3,
      30,
      30,
      30,
      'ValidationError',
      'NotFoundError',
      'NotFoundError',
    ])
  })

  test('a fan-out far larger than a batch starts each child once, and so does the next', async () => {
    const ran = []
    const child = workflow({ name: 'child', run: (ctx, { index }) => ctx.step('note', () => ran.push(index) && index) })
    const padding = 'x'.repeat(60_000)
    const parent = workflow({
      name: 'parent',
      async run(ctx) {
        const wave = (from) => Promise.all(range(20, from).map((index) => ctx.call(child, { index, padding })))
        return [...(await wave(0)), await ctx.receive('go'), ...(await wave(20))]
      },
    })
    const { app, restart } = await launch([parent, child])
    const run = await app.start(parent)
    await expectWaits(run, 'signal go')
    await restart()
    await run.signal('go', 'go')
    expect(await run.result()).toEqual([...range(20), 'go', ...range(20, 20)])
    expect(ran.toSorted((a, b) => a - b)).toEqual(range(40))
    expect((await run.history()).filter(({ type }) => type === 'childScheduled')).toHaveLength(40)
  })

  test('an error from a child that nothing catches fails the parent', async () => {
    const child = workflow({
      name: 'child',
      run: (ctx) => ctx.step('pay', () => null.x, { retry: { maxAttempts: 1 } }),
    })
    const parent = workflow({ name: 'parent', run: (ctx) => ctx.call(child) })
    const { app } = await launch([parent, child])
    expect(await errorOf(app.execute(parent))).toBeInstanceOf(TypeError)
  })
})
