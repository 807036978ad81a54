import { setTimeout as delay } from 'node:timers/promises'
import { activity, CancelledError, TimeoutError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { eventually } from '../support/apps.js'
import { aborted, errorOf, expectStatus, gate, stage } from './stage.js'

async function stageHang(options) {
  const [attempts, reasons] = [[], []]
  const hang = activity({
    name: 'hang',
    retry: { maxAttempts: 2, initialDelay: 0 },
    async run(ctx) {
      attempts.push(ctx.attempt)
      reasons.push(await aborted(ctx.abortSignal))
      return 'too late'
    },
  })
  const caller = workflow({
    name: 'caller',
    run: (ctx, timeouts) => ctx.call(hang, null, { timeouts }).catch((e) => [e instanceof TimeoutError, e.kind]),
  })
  return { ...(await stage('embedded', { register: [hang, caller], ...options })), attempts, reasons }
}

test.each([
  ['startToClose', [1, 2]],
  ['heartbeat', [1, 2]],
  ['scheduleToClose', [1]],
])('%s aborts the attempt, and ends after attempts %j', async (kind, expected) => {
  const { app, attempts, reasons } = await stageHang()
  const limit = 600 / expected.length
  const began = Date.now()
  const job = await app.start('hang', null, { timeouts: { [kind]: limit } })
  const error = await errorOf(job.result())
  expect(Date.now() - began).toBeGreaterThanOrEqual(600)
  expect(error).toBeInstanceOf(TimeoutError)
  expect(error.kind).toBe(kind)
  await expectStatus(job, 'timedOut')
  await eventually(() => reasons.map((reason) => reason.kind)).toEqual(expected.map(() => kind))
  expect(attempts).toEqual(expected)
  expect(await app.execute('caller', { [kind]: 20 })).toEqual([true, kind])
})

test('scheduleToStart fails what gets no slot, with no attempt', async () => {
  const { app, attempts } = await stageHang({ concurrency: 1 })
  await expectStatus(await app.start('hang'), 'running')
  const timeouts = { scheduleToStart: 50 }
  expect(await errorOf(app.execute('hang', null, { timeouts }))).toMatchObject({ kind: 'scheduleToStart' })
  expect(await app.execute('caller', timeouts)).toEqual([true, 'scheduleToStart'])
  expect(attempts).toEqual([1])
})

test('scheduleToClose cuts a backoff short', async () => {
  const failing = activity({
    name: 'failing',
    retry: { initialDelay: '1h' },
    run: () => Promise.reject(new Error('no')),
  })
  const { app } = await stage('embedded', { register: [failing] })
  const error = await errorOf(app.execute(failing, null, { timeouts: { scheduleToClose: 200 } }))
  expect(error).toMatchObject({ name: 'TimeoutError', kind: 'scheduleToClose' })
})

test('heartbeats keep an attempt alive, and timeouts of months do not fire at once', async () => {
  const beating = activity({
    name: 'beating',
    retry: { maxAttempts: 1 },
    async run({ heartbeat }, beats) {
      for (let beat = 0; beat < beats; beat++) await delay(25).then(heartbeat)
      return 'done'
    },
  })
  const { app } = await stage('embedded', { register: [beating] })
  expect(await app.execute(beating, 60, { timeouts: { heartbeat: '1s' } })).toBe('done')
  const timeouts = { heartbeat: '90d', startToClose: '90d', scheduleToStart: '90d', scheduleToClose: '90d' }
  expect(await app.execute(beating, 2, { timeouts })).toBe('done')
})

test('an attempt that ignores its timeout frees its slot, and its late result is dropped', async () => {
  const [first, second] = [gate(), gate()]
  const attempts = []
  const deaf = activity({
    name: 'deaf',
    retry: { initialDelay: 0 },
    timeouts: { heartbeat: 500 },
    async run({ attempt, heartbeat }) {
      attempts.push(attempt)
      const beats = attempt > 1 ? setInterval(heartbeat, 20) : undefined
      await (attempt === 1 ? first : second).opened
      clearInterval(beats)
      return attempt
    },
  })
  const { app } = await stage('embedded', { register: [deaf], concurrency: 1 })
  const job = await app.start(deaf)
  await eventually(() => attempts).toEqual([1, 2])
  first.open()
  expect(await job.describe()).toMatchObject({ status: 'running', attempt: 2 })
  second.open()
  expect(await job.result()).toBe(2)
})

test('a step that is still running when its workflow returns is aborted', async () => {
  let reason
  const hasty = workflow({
    name: 'hasty',
    run: (ctx) =>
      Promise.race([ctx.step('slow', async (step) => (reason = await aborted(step.abortSignal))), ctx.receive('go')]),
  })
  const { app, worker } = await stage('embedded', { register: [hasty] })
  const run = await app.start(hasty)
  await eventually(() => worker.health().runningAttempts).toBe(1)
  await run.signal('go', 'won')
  expect(await run.result()).toBe('won')
  await eventually(() => reason).toBeInstanceOf(CancelledError)
})
