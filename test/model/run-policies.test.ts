import { activity, CancelledError, TerminalError, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, eventsOf, eventually, expectStatus, onEveryLog } from './stage.js'

const once = { maxAttempts: 1 }

/** An activity that fails until it is mended, and the keys that it was called with. */
function defineCharge(retry = once) {
  const bank = { isUp: false, keys: [] }
  const charge = activity({
    name: 'charge',
    retry,
    run({ workflowIdempotencyKey }) {
      bank.keys.push(workflowIdempotencyKey)
      if (!bank.isUp) throw new Error('bank down')
      return 'paid'
    },
  })
  return { bank, charge }
}

onEveryLog((launch) => {
  test("a workflow's retry runs it again with the same idempotency keys, unless its error is terminal", async () => {
    const { bank, charge } = defineCharge()
    const pay = workflow({
      name: 'pay',
      retry: { maxAttempts: 3, initialDelay: 1 },
      run: (ctx, isHopeless) => (isHopeless ? Promise.reject(new TerminalError('no')) : ctx.call(charge)),
    })
    const { app } = await launch([pay, charge])
    const [run, hopeless] = await Promise.all([app.start(pay), app.start(pay, true)])
    expect((await errorOf(run.result())).message).toBe('bank down')
    expect([bank.keys.length, new Set(bank.keys).size]).toEqual([3, 1])
    expect(await run.describe()).toMatchObject({ status: 'failed', attempt: 3 })
    await eventually(() => hopeless.describe()).toMatchObject({ status: 'failed', attempt: 1 })
  })

  test('a run times out, not early, and retry gives it its time again', async () => {
    const slow = workflow({ name: 'slow', run: (ctx) => ctx.receive('go') })
    const { app, restart } = await launch([[slow, { timeouts: { run: 100 } }]])
    const run = await app.start(slow)
    expect(await errorOf(run.result())).toMatchObject({ name: 'TimeoutError', kind: 'run' })
    const { status, startedAt, closedAt } = await run.describe()
    expect([status, closedAt - startedAt >= 100]).toEqual(['timedOut', true])
    await restart({ register: [[slow, { timeouts: { run: '1h' } }]] })
    await run.retry()
    await run.signal('go', 'done')
    expect(await run.result()).toBe('done')
  })

  test('retry resumes a failed workflow at its failed step, and keeps the steps that finished', async () => {
    const { bank, charge } = defineCharge()
    const ran = []
    const order = workflow({
      name: 'order',
      async run(ctx) {
        await ctx.step('reserve', () => ran.push('reserve'))
        // This one finishes only after the charge has failed.
        const ship = ctx.step('ship', (step) => (ran.push('ship'), step.completeLater()))
        return await ctx.call(charge).finally(() => ship)
      },
    })
    const { app } = await launch([order, charge])
    const run = await app.start(order)
    for (const type of ['stepFailed', 'attemptHandedOff']) await eventually(() => eventsOf(run, type)).toHaveLength(1)
    await app.completeActivity({ id: run.id })
    await errorOf(run.result())
    await run.retry()
    await errorOf(run.result({ timeout: '10s' }))
    bank.isUp = true
    await run.retry()
    expect(await run.result({ timeout: '10s' })).toBe('paid')
    expect([ran, bank.keys.length, new Set(bank.keys).size]).toEqual([['reserve', 'ship'], 3, 1])
    expect(await errorOf(run.retry())).toBeInstanceOf(ValidationError)
  })

  test('retry runs a failed job again, and the child that failed its parent', async () => {
    const { bank, charge } = defineCharge()
    const child = workflow({ name: 'child', run: (ctx) => ctx.call(charge) })
    const sibling = workflow({ name: 'sibling', run: (ctx) => ctx.receive('go') })
    const parent = workflow({
      name: 'parent',
      run: (ctx) => Promise.all([ctx.call(child), ctx.call(sibling, undefined, { id: 'sibling' })]),
    })
    const { app } = await launch([parent, child, sibling, charge])
    const [job, run] = await Promise.all([app.start(charge), app.start(parent)])
    await Promise.all([errorOf(job.result()), errorOf(run.result())])
    bank.isUp = true
    await Promise.all([job.retry(), run.retry()])
    await eventually(async () => {
      const { status, startedAt } = await app.handle('sibling').describe()
      return status === 'running' && startedAt >= new Date((await eventsOf(run, 'reset'))[0].at)
    }).toBe(true)
    await app.handle('sibling').signal('go', 'gone')
    expect([await job.result(), await run.result()]).toEqual(['paid', ['paid', 'gone']])
  })

  test("onExhausted: 'block' holds a step, a job or a workflow until retry", async () => {
    const { bank, charge } = defineCharge({ maxAttempts: 2, initialDelay: 1, onExhausted: 'block' })
    const step = workflow({ name: 'step', run: (ctx) => ctx.call(charge) })
    const whole = workflow({
      name: 'whole',
      retry: { onExhausted: 'block' },
      run: (ctx) => ctx.call(charge, undefined, { retry: { onExhausted: 'fail' } }),
    })
    const { app } = await launch([step, whole, charge])
    const runs = await Promise.all([step, charge, whole].map((each) => app.start(each)))
    for (const run of runs)
      await eventually(() => run.describe()).toMatchObject({ status: 'blocked', error: { message: 'bank down' } })
    expect(bank.keys).toHaveLength(6)
    bank.isUp = true
    await Promise.all(runs.map((run) => run.retry()))
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(['paid', 'paid', 'paid'])
  })

  test('a workflow that has used up its attempts stays blocked through restarts, and can be cancelled', async () => {
    const broken = workflow({
      name: 'broken',
      retry: { onExhausted: 'block' },
      run: () => Promise.reject(new Error('no')),
    })
    const { app, restart } = await launch([broken])
    const run = await app.start(broken)
    await expectStatus(run, 'blocked')
    await restart()
    await errorOf(run.query('anything'))
    expect((await run.history()).map(({ type }) => type)).toEqual(['started', 'blocked'])
    await run.retry()
    await expectStatus(run, 'blocked')
    await run.cancel()
    expect(await errorOf(run.result({ timeout: '10s' }))).toBeInstanceOf(CancelledError)
  })
})
