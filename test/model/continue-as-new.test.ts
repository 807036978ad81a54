import { activity, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { eventually, expectStatus, expectWaits, gate, onEveryLog, range } from './stage.js'

onEveryLog((launch) => {
  test('1,000 signals are each seen once and in order by a run that rolls over after every 10', async () => {
    const runIds = new Set()
    const collect = workflow({
      name: 'collect',
      async run(ctx, seen) {
        runIds.add(ctx.runId)
        for (let count = 0; count < 10; count++) seen.push(await ctx.receive('item'))
        return seen.length < 1000 ? ctx.continueAsNew(seen) : seen
      },
    })
    const { app } = await launch([collect])
    const run = await app.start(collect, [])
    await Promise.all(range(500, 1).map((item) => run.signal('item', item)))
    await eventually(() => runIds.size).toBeGreaterThan(1)
    await Promise.all(range(500, 501).map((item) => run.signal('item', item)))
    expect(await run.result()).toEqual(range(1000, 1))
    expect(runIds.size).toBeGreaterThanOrEqual(100)
  })

  test('handlers that await steps lose no signal to a roll-over', async () => {
    const collect = workflow({
      name: 'collect',
      async run(ctx, seen) {
        const before = seen.length
        ctx.onSignal('item', async (item) => seen.push(await ctx.step('store', () => item)))
        await ctx.condition(() => seen.length > before || seen.length === 30)
        return seen.length < 30 ? ctx.continueAsNew(seen) : seen
      },
    })
    const { app } = await launch([collect])
    const run = await app.start(collect, [])
    for (const from of [0, 10, 20]) await Promise.all(range(10, from).map((item) => run.signal('item', item)))
    expect((await run.result({ timeout: '20s' })).toSorted((a, b) => a - b)).toEqual(range(30))
  })

  test('a handler that holds up a roll-over can still be freed by a signal', async () => {
    const approvals = workflow({
      name: 'approvals',
      async run(ctx, state) {
        if (state.asked) return [state, await ctx.receive('approved')]
        ctx.onSignal('approved', (by) => (state.by = by))
        ctx.onUpdate('ask', async () => {
          state.asked = true
          await ctx.condition(() => state.by)
          return state.by
        })
        await ctx.condition(() => state.asked)
        return ctx.continueAsNew(state)
      },
    })
    const { app } = await launch([approvals])
    const run = await app.start(approvals, {})
    const answers = await Promise.all([
      run.update('ask'),
      run.signal('approved', 'first'),
      run.signal('approved', 'second'),
    ])
    expect(answers[0]).toBe('first')
    expect(await run.result()).toEqual([{ asked: true, by: 'first' }, 'second'])
  })

  test('an update in progress finishes first and is carried over, and one that comes meanwhile goes to the new run', async () => {
    const { open, opened } = gate()
    const account = workflow({
      name: 'account',
      async run(ctx, state) {
        ctx.onUpdate('deposit', async (amount) => {
          await ctx.step('book', () => opened)
          return [ctx.runId, (state.balance += amount)]
        })
        await ctx.receive('roll')
        return ctx.continueAsNew(state)
      },
    })
    const { app } = await launch([account])
    const run = await app.start(account, { balance: 0 })
    const first = run.update('deposit', 1)
    await run.signal('roll')
    const second = run.update('deposit', 10)
    await expectWaits(run, 'activity book')
    open()
    expect(await first).toEqual([run.runId, 1])
    expect(await second).toEqual([(await run.describe()).runId, 11])
    expect((await run.describe()).runId).not.toBe(run.runId)
  })

  test('attributes, publishes and the counts behind idempotency keys carry over, and history does not', async () => {
    const key = activity({ name: 'key', run: (ctx) => ctx.workflowIdempotencyKey })
    const monthly = workflow({
      name: 'monthly',
      async run(ctx, { topic, keys }) {
        keys.push(await ctx.call(key))
        ctx.setAttributes({ month: keys.length, trial: null })
        void ctx.publish(topic, { value: keys.length })
        return keys.length < 3 ? ctx.continueAsNew({ topic, keys }) : keys
      },
    })
    const { app, site, records } = await launch([monthly, key])
    const topic = site.topic('invoices')
    await app.createTopic(topic)
    const run = await app.start(monthly, { topic, keys: [] }, { attributes: { plan: 'gold', trial: true } })
    expect(new Set(await run.result()).size).toBe(3)
    expect((await run.describe()).attributes).toEqual({ plan: 'gold', month: 3 })
    expect((await run.history()).filter(({ type }) => type === 'stepCompleted')).toHaveLength(1)
    expect((await records(topic)).map(({ value }) => String(value))).toEqual(['1', '2', '3'])
  })

  test('a handler that continues as new blocks the run and says why, rather than wait for itself', async () => {
    const mistaken = workflow({
      name: 'mistaken',
      async run(ctx) {
        ctx.onSignal('roll', () => ctx.continueAsNew())
        await ctx.condition(() => false)
      },
    })
    const { app } = await launch([mistaken])
    const run = await app.start(mistaken)
    await run.signal('roll')
    await expectStatus(run, 'blocked')
    expect((await run.describe()).error.message).toMatch(/handler cannot continue as new/)
  })
})
