import { actor, NotFoundError, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, eventsOf, eventually, expectWaits, onEveryLog, range, seqOf, statusOf } from './stage.js'

const waiter = workflow({ name: 'waiter', run: (ctx) => ctx.receive('go') })

onEveryLog((launch) => {
  test('a reset to any point repeats what came after it, and nothing else', async () => {
    const ran = []
    const child = workflow({
      name: 'child',
      run: (ctx, of: string) => ctx.step('note', () => ran.push(`${of} child`) && 2),
    })
    const order = workflow({
      name: 'order',
      async run(ctx, topic) {
        const reserved = ctx.step('reserve', () => ran.push(`${ctx.id} step`) && 1)
        const isFixed = ctx.hasRelease('fix')
        ctx.setAttributes({ stage: 'begun' })
        const results = [isFixed, await reserved]
        await ctx.publish(topic, { value: ctx.id })
        return [...results, await ctx.call(child, ctx.id), await ctx.receive('go'), await ctx.sleep(1)]
      },
    })
    const { app, site, records } = await launch([order, child])
    const topic = site.topic('out')
    await app.createTopic(topic)
    const complete = async (id) => {
      const run = await app.start(order, topic, { id })
      await run.signal('go', 3)
      await run.result()
      return run
    }
    const { length } = await (await complete('sample')).history()
    const expected = []
    async function resetTo(point) {
      const run = await complete(`to-${point}`)
      const before = await run.history()
      const to = Math.min(point, before.length - 1)
      const times = (type) => (before.slice(0, to).some((event) => event.type === type) ? 1 : 2)
      expected.push(...range(times('stepCompleted')).map(() => `${run.id} step`))
      expected.push(...range(times('childScheduled')).map(() => `${run.id} child`))
      expected.push(...range(times('publishScheduled')).map(() => `${run.id} publish`))
      await run.reset({ to })
      expect([to, await run.result()]).toEqual([to, [true, 1, 2, 3, undefined]])
      expect((await run.history()).slice(0, to)).toEqual(before.slice(0, to))
      expect(await run.describe()).toMatchObject({ id: run.id, attributes: { stage: 'begun' }, unreadSignals: 0 })
      expect((await run.describe()).runId).not.toBe(run.runId)
    }
    await Promise.all(range(length - 1, 1).map(resetTo))
    const published = (await records(topic)).map(({ value }) => `${JSON.parse(value)} publish`)
    expect([...ran, ...published].filter((each) => !each.startsWith('sample')).toSorted()).toEqual(expected.toSorted())
  })

  test('an open run keeps the children from before the point, and later signals and updates are reapplied', async () => {
    const parent = workflow({
      name: 'parent',
      async run(ctx) {
        let total = 0
        ctx.onSignal('add', (amount) => (total += amount))
        ctx.onUpdate('scale', (factor) => (total *= factor))
        const early = ctx.call(waiter, undefined, { id: 'early' })
        await ctx.sleep(1)
        return [...(await Promise.all([early, ctx.call(waiter, undefined, { id: 'late' })])), total]
      },
    })
    const { app } = await launch([parent, waiter])
    const run = await app.start(parent)
    const result = run.result()
    for (const id of ['early', 'late']) await eventually(() => statusOf(app.handle(id))).toBe('running')
    const runIdOf = async (id) => (await app.handle(id).describe()).runId
    const [early, late] = [await runIdOf('early'), await runIdOf('late')]
    await run.signal('add', 2)
    await run.update('scale', 10)
    await run.reset({ to: await seqOf(run, 'timerStarted') })
    await eventually(() => runIdOf('late')).not.toBe(late)
    await Promise.all([app.handle('early').signal('go', 'a'), app.handle('late').signal('go', 'b')])
    expect([await result, await runIdOf('early')]).toEqual([['a', 'b', 20], early])
  })

  test.each(['terminated and reset', 'reset into the middle of a turn'])(
    'a run that is %s is not failed by the end of its old children',
    async (how) => {
      const middle = workflow({ name: 'middle', run: (ctx) => ctx.call(waiter, undefined, { id: 'leaf' }) })
      const top = workflow({ name: 'top', run: (ctx) => (void ctx.sleep('1d'), ctx.call(middle)) })
      const { app } = await launch([top, middle, waiter])
      const run = await app.start(top)
      const leaf = app.handle('leaf')
      await eventually(() => statusOf(leaf)).toBe('running')
      const { runId } = await leaf.describe()
      if (how === 'terminated and reset') await Promise.all([run.terminate(), run.reset({ to: 3 })])
      else await run.reset({ to: 2 })
      await eventually(async () => (await leaf.describe()).runId).not.toBe(runId)
      await leaf.signal('go', 'done')
      expect(await run.result()).toBe('done')
    },
  )

  test('a step that was cancelled before the point does not run again', async () => {
    let charges = 0
    const paying = workflow({
      name: 'paying',
      async run(ctx) {
        const controller = new AbortController()
        const options = { abortSignal: controller.signal }
        const charged = ctx.step('charge', (step) => (charges++, step.completeLater()), options)
        const child = ctx.call(waiter, undefined, options)
        await ctx.receive('abort')
        controller.abort()
        return (await Promise.allSettled([charged, child])).map(({ reason }) => reason.name)
      },
    })
    const { app } = await launch([paying, waiter])
    const run = await app.start(paying)
    await eventually(() => eventsOf(run, 'attemptHandedOff')).toHaveLength(1)
    await run.signal('abort')
    await run.result()
    await run.reset({ to: (await eventsOf(run, 'stepCancelled')).at(-1).seq })
    expect([await run.result({ timeout: '10s' }), charges]).toEqual([['CancelledError', 'CancelledError'], 1])
  })

  test('a publish that was on its way when the run was terminated is not repeated by a reset', async () => {
    const paying = workflow({
      name: 'paying',
      run: (ctx, topic) => ctx.publish(topic, { value: ctx.id }).then(() => ctx.receive('go')),
    })
    const { app, site, records } = await launch([paying])
    const topic = site.topic('out')
    await app.createTopic(topic)
    const ids = range(10).map((index) => `run-${index}`)
    for (const id of ids) {
      const run = await app.start(paying, topic, { id })
      await run.terminate()
      await run.reset({ to: (await run.history()).length - 1 })
      await run.signal('go')
      await run.result()
    }
    expect((await records(topic)).map(({ value }) => JSON.parse(value))).toEqual(ids)
  })

  test('a bad point is refused and changes nothing', async () => {
    const { app } = await launch([waiter])
    const run = await app.start(waiter)
    await expectWaits(run, 'signal go')
    const before = await run.history()
    for (const options of [{ to: 0 }, { to: 3 }, { to: 1.5 }, { to: '1' }, {}, undefined])
      expect(await errorOf(run.reset(options))).toBeInstanceOf(ValidationError)
    expect(await errorOf(run.retry())).toBeInstanceOf(ValidationError)
    expect(await errorOf(app.handle('nobody').reset({ to: 1 }))).toBeInstanceOf(NotFoundError)
    expect(await run.history()).toEqual(before)
  })

  test.each([
    [{}, 'CancelledError'],
    [{ dedupeKey: 'once' }, 1],
  ])('retries never repeat an actor call that was unanswered at the failure, with %o', async (options, outcome) => {
    let isBroken = true
    const till = actor({
      name: 'till',
      initial: () => 0,
      handlers: { pay: async (ctx) => (ctx.state += await ctx.receive('go')), read: (ctx) => ctx.state },
    })
    const check = () => (isBroken ? Promise.reject(new Error('broken')) : undefined)
    const paying = workflow({
      name: 'paying',
      async run(ctx) {
        const payment = ctx.actor(till, 'a').pay(undefined, options)
        return (await Promise.all([payment, ctx.step('check', check, { retry: { maxAttempts: 1 } })]))[0]
      },
    })
    const { app } = await launch([till, paying])
    const run = await app.start(paying)
    await errorOf(run.result())
    isBroken = false
    for (const _ of [1, 2]) await app.handle(till, 'a').signal('go', 1)
    await eventually(() => app.actor(till, 'a').read()).toBe(1)
    for (const _ of [1, 2]) {
      await run.retry().catch(() => {})
      expect(await run.result().catch(({ name }) => name)).toBe(outcome)
    }
    expect(await app.actor(till, 'a').read()).toBe(1)
  })
})
