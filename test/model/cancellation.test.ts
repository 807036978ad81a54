import { activity, CancelledError, TerminatedError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import {
  aborted,
  errorOf,
  eventsOf,
  eventually,
  expectStatus,
  expectWaits,
  gate,
  onEveryLog,
  range,
  stage,
} from './stage.js'

/** An activity that runs until it is aborted, and what it has seen. */
function defineSlow() {
  const seen = []
  const slow = activity({
    name: 'slow',
    async run({ abortSignal }) {
      seen.push('started')
      const reason = await aborted(abortSignal)
      seen.push(reason.name)
      throw reason
    },
  })
  return { slow, seen, started: () => eventually(() => seen).toContain('started') }
}

const waiter = workflow({ name: 'waiter', run: (ctx) => ctx.receive('go') })

onEveryLog((launch) => {
  test('a cancellation reaches the running attempt, then the clean-up may call and sleep', async () => {
    const { slow, seen, started } = defineSlow()
    const booking = workflow({
      name: 'booking',
      async run(ctx) {
        try {
          await ctx.call(slow)
        } finally {
          await ctx.receive('tidy')
          await ctx.sleep(1)
          await ctx.step('refund', () => seen.push('refunded'))
        }
      },
    })
    const { app } = await launch([booking, slow])
    const run = await app.start(booking)
    await started()
    await run.cancel('changed my mind')
    await expectWaits(run, 'signal tidy')
    await run.cancel('once more')
    await run.signal('tidy')
    const error = await errorOf(run.result())
    expect([error.constructor, error.message]).toEqual([CancelledError, expect.stringContaining('changed my mind')])
    expect(seen).toEqual(['started', 'CancelledError', 'refunded'])
    await expectStatus(run, 'cancelled')
  })

  test('every kind of wait is rejected, a child cleans up first, and a run that catches it completes', async () => {
    const tidied = []
    const child = workflow({
      name: 'child',
      run: (ctx) => ctx.sleep('1d').finally(() => ctx.step('tidy', () => tidied.push('child'))),
    })
    const waiting = workflow({
      name: 'waiting',
      async run(ctx) {
        const outcomes = await Promise.allSettled([
          ctx.sleep('1d'),
          ctx.condition(() => false),
          ctx.call(child),
          ctx.step('backoff', () => Promise.reject(new Error('down')), { retry: { initialDelay: '1m' } }),
          ctx.step('outside', (step) => step.completeLater()),
          ctx.receive('never'),
        ])
        return outcomes.map(({ reason }) => reason.name)
      },
    })
    const { app } = await launch([waiting, child])
    const run = await app.start(waiting)
    for (const type of ['attemptFailed', 'attemptHandedOff'])
      await eventually(() => eventsOf(run, type)).toHaveLength(1)
    await run.cancel()
    expect(await run.result()).toEqual(range(6).map(() => 'CancelledError'))
    expect(tidied).toEqual(['child'])
  })

  test.each(['idle', 'busy'])('a run that only listens is cancelled while its handlers are %s', async (state) => {
    const listening = workflow({
      name: 'listening',
      run: (ctx) => new Promise(() => ctx.onSignal('work', () => ctx.sleep('1d'))),
    })
    const { app } = await launch([listening])
    const run = await app.start(listening)
    if (state === 'busy') await run.signal('work')
    await run.cancel()
    expect(await errorOf(run.result({ timeout: '10s' }))).toBeInstanceOf(CancelledError)
  })

  test('a step that completes although cancelled hands its result to the clean-up', async () => {
    const began = gate()
    const charge = ({ abortSignal }) => (began.open(), aborted(abortSignal).then(() => 'receipt'))
    const paying = workflow({
      name: 'paying',
      run: (ctx) => ctx.step('charge', charge).catch((error) => [error instanceof CancelledError, error.result]),
    })
    const { app } = await launch([paying])
    const run = await app.start(paying)
    await began.opened
    await run.cancel()
    expect(await run.result()).toEqual([true, 'receipt'])
  })

  test('an abortSignal cancels just the calls, steps, sleeps and receives that were given it', async () => {
    const { slow, seen, started } = defineSlow()
    const selective = workflow({
      name: 'selective',
      async run(ctx) {
        const controller = new AbortController()
        const options = { abortSignal: controller.signal }
        const kept = ctx.call(waiter, undefined, { id: 'kept' })
        const outcomes = Promise.allSettled([
          ctx.call(slow, undefined, options),
          ctx.call(waiter, undefined, { id: 'dropped', ...options }),
          ctx.step('outside', (step) => step.completeLater(), options),
          ctx.sleep('1d', options),
          ctx.receive('item', options),
        ])
        await ctx.receive('abort')
        controller.abort()
        const names = (await outcomes).map(({ reason }) => reason.name)
        names.push(await ctx.step('late', () => seen.push('late'), options).catch(({ name }) => name))
        return [names, await ctx.receive('item'), await kept]
      },
    })
    const { app } = await launch([selective, slow, waiter])
    const run = await app.start(selective)
    await started()
    await Promise.all([run.signal('abort'), run.signal('item', 1), app.handle('kept').signal('go', 2)])
    expect(await run.result()).toEqual([range(6).map(() => 'CancelledError'), 1, 2])
    expect(seen).toEqual(['started', 'CancelledError'])
    await expectStatus(app.handle('dropped'), 'cancelled')
  })

  test('a job is cancelled while it runs, and terminate aborts an attempt with no clean-up', async () => {
    const { slow, seen } = defineSlow()
    const tidy = workflow({
      name: 'tidy',
      run: (ctx) => ctx.call(slow).finally(() => ctx.step('tidy', () => seen.push('tidied'))),
    })
    const { app } = await launch([slow, tidy])
    const [job, run] = await Promise.all([app.start(slow), app.start(tidy)])
    await eventually(() => seen).toHaveLength(2)
    await job.cancel()
    expect(await errorOf(job.result())).toBeInstanceOf(CancelledError)
    await run.terminate('stuck')
    expect(await errorOf(run.result())).toBeInstanceOf(TerminatedError)
    await Promise.all([job.terminate(), run.cancel()])
    await Promise.all([expectStatus(job, 'cancelled'), expectStatus(run, 'terminated')])
    await eventually(() => seen).toEqual(['started', 'started', 'CancelledError', 'TerminatedError'])
  })

  test('a cancellation reaches an attempt that drains on another worker after a hand-over', async () => {
    const { slow, seen, started } = defineSlow()
    const { app, worker, addWorker } = await launch([slow])
    await worker.stop()
    const leaving = await addWorker({ register: [slow], grace: '1m' })
    const job = await app.start(slow)
    await started()
    const next = await addWorker({ register: [slow] })
    const stopped = leaving.stop()
    await eventually(() => next.health().partitions).toEqual([0, 1])
    await job.cancel()
    expect(await errorOf(job.result())).toBeInstanceOf(CancelledError)
    await stopped
    expect(seen).toEqual(['started', 'CancelledError'])
  })

  test('jobs that are cancelled as they start all stop', async () => {
    const { slow } = defineSlow()
    const { app } = await launch([slow])
    const ids = range(30).map((index) => `job-${index}`)
    const cancelled = []
    for (const id of ids) {
      await app.enqueue(slow, undefined, { id })
      cancelled.push(app.handle(id).cancel())
    }
    await Promise.all(cancelled)
    for (const id of ids) await expectStatus(app.handle(id), 'cancelled')
  })
})

test("a step that aborts its workflow's controller blocks the run, and the process lives", async () => {
  const mistaken = workflow({
    name: 'mistaken',
    run(ctx) {
      const controller = new AbortController()
      return Promise.all([
        ctx.sleep('1d', { abortSignal: controller.signal }),
        ctx.step('abort', () => (controller.abort(), new Promise(() => {}))),
      ])
    },
  })
  const { app, site } = await stage('memory', { register: [mistaken] })
  await app.start(mistaken)
  await eventually(() => site.logs).toContainEqual(expect.objectContaining({ msg: 'A run is blocked' }))
})
