import { workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, eventually, expectStatus, expectWaits, onEveryLog, range } from './stage.js'

const tally = workflow({
  name: 'tally',
  async run(ctx, total) {
    ctx.onSignal('add', (amount) => (total += amount))
    ctx.onQuery('total', () => total)
    return (await ctx.receive('next')) === 'again' ? ctx.continueAsNew(total) : total
  },
})

onEveryLog((launch) => {
  test('a handler takes the signals that were waiting and those that follow, in order', async () => {
    const late = workflow({
      name: 'late',
      async run(ctx) {
        const seen = []
        await ctx.receive('listen')
        ctx.onSignal('item', (item) => seen.push(item))
        await ctx.condition(() => seen.length === 4)
        return seen
      },
    })
    const { app } = await launch([late])
    await app.handle('a').signal('item', 0)
    const run = await app.start(late, undefined, { id: 'a' })
    for (const [name, value] of [['item', 1], ['listen'], ['item', 2], ['item', 3]]) await run.signal(name, value)
    expect(await run.result()).toEqual(range(4))
  })

  test('a condition is true once it holds and false at its timeout, and can guard a lock', async () => {
    const locking = workflow({
      name: 'locking',
      async run(ctx) {
        const trace = [await ctx.condition(() => false, { timeout: 10 }), await ctx.condition(() => true)]
        let isLocked = false
        ctx.onSignal('work', async (item: number) => {
          await ctx.condition(() => !isLocked && trace.length >= 2 + 2 * item)
          isLocked = true
          trace.push(`in ${item}`)
          trace.push(await ctx.step('work', () => `out ${item}`))
          isLocked = false
        })
        return [await ctx.condition(() => trace.length === 8, { timeout: '1d' }), trace]
      },
    })
    const { app } = await launch([locking])
    const run = await app.start(locking)
    await Promise.all([2, 1, 0].map((item) => run.signal('work', item)))
    expect(await run.result()).toEqual([true, [false, true, 'in 0', 'out 0', 'in 1', 'out 1', 'in 2', 'out 2']])
  })

  test("a handler's uncaught error fails the run", async () => {
    const fragile = workflow({
      name: 'fragile',
      async run(ctx) {
        ctx.onSignal('poke', () => Promise.reject(new RangeError('ouch')))
        await ctx.condition(() => false)
      },
    })
    const { app } = await launch([fragile])
    const run = await app.start(fragile)
    await expectWaits(run, 'condition condition')
    await run.signal('poke')
    expect(await errorOf(run.result())).toMatchObject({ name: 'RangeError', message: 'ouch' })
  })

  test.each(['signal', 'signalWithStart'])(
    'a dedupe key holds across a roll-over, a reset and the close, through %s',
    async (how) => {
      const { app, site } = await launch([tally])
      const run = await app.start(tally, 0, { id: 'a' })
      const add = () =>
        how === 'signal'
          ? run.signal('add', 5, { dedupeKey: 'k' })
          : app.signalWithStart(tally, 0, 'add', 5, { id: 'a', dedupeKey: 'k' })
      const steps = [async () => {}, async () => {}, () => run.signal('next', 'again'), () => run.reset({ to: 1 })]
      for (const step of [...steps, () => run.signal('next', 'stop').then(() => run.result())]) {
        await step()
        await run.query('total')
        await add()
        expect(await run.query('total')).toBe(5)
      }
      expect(await app.handle('a').describe()).toMatchObject({ status: 'completed', unreadSignals: 0 })
      expect(site.logs.filter(({ msg }) => /parked/.test(msg))).toEqual([])
    },
  )

  test('signalWithStart starts one run for many callers, and a new one after the close', async () => {
    const { app } = await launch([tally])
    const add = (dedupeKey) => app.signalWithStart(tally, 100, 'add', 1, { id: 'a', dedupeKey })
    const runs = await Promise.all(range(10).map((index) => add(`k${index}`)))
    expect(runs.filter(({ created }) => created)).toHaveLength(1)
    await runs[0].signal('next')
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(range(10).map(() => 110))

    const second = await add('new')
    await add('k3')
    expect([second.created, await second.query('total'), await runs[0].query('total')]).toEqual([true, 101, 110])
  })

  test('a delayed run is scheduled, keeps its signals, does not begin early, and can be cancelled', async () => {
    const clock = workflow({ name: 'clock', run: async (ctx) => [Date.now(), await ctx.receive('go')] })
    const { app } = await launch([clock])
    const sentAt = Date.now()
    const [soon, late] = await Promise.all([200, '1d'].map((delay) => app.start(clock, undefined, { delay })))
    await soon.signal('go', 'kept')
    const [beganAt, value] = await soon.result()
    expect([beganAt >= sentAt + 200, value]).toEqual([true, 'kept'])
    await expectStatus(late, 'scheduled')
    await late.cancel()
    await eventually(() => late.describe()).toMatchObject({ status: 'cancelled', waitingOn: [] })
  })

  test('a condition guards handlers of signals that were waiting, as it does those that come one by one', async () => {
    const wallet = workflow({
      name: 'wallet',
      async run(ctx) {
        let balance = 100
        await ctx.receive('listen')
        ctx.onSignal('spend', async (amount) => {
          await ctx.condition(() => balance >= amount)
          balance -= amount
        })
        await ctx.receive('close')
        return balance
      },
    })
    const { app } = await launch([wallet])
    const run = await app.start(wallet)
    for (const name of ['spend', 'spend', 'listen', 'close']) await run.signal(name, 100)
    expect(await run.result()).toBe(0)
  })
})
