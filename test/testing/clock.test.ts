import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { activity, actor, NotFoundError, TimeoutError, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { DAY, elapsedOn, HOUR, open, START } from './open.js'

const nap = workflow({
  name: 'nap',
  async run(ctx, duration) {
    await ctx.sleep(duration)
    return new Date()
  },
})
const listen = workflow({ name: 'listen', run: (ctx, timeout) => ctx.receive('go', { timeout }) })
const hang = activity({ name: 'hang', run: ({ abortSignal }) => once(abortSignal, 'abort') })

test('the clock stands still, and advance moves it exactly', async () => {
  const app = await open()
  const run = await app.start(nap, 10)
  await sleep(50)
  await app.advance(9)
  expect(await run.describe()).toMatchObject({ status: 'running', startedAt: new Date(START) })
  await app.advance(1)
  expect(await run.describe()).toMatchObject({ status: 'completed', closedAt: app.now() })
  expect(elapsedOn(app)).toBe(10)
})

test('advance stops at each deadline, across queues and partitions', async () => {
  const app = await open({ partitions: 3 })
  const relay = workflow({
    name: 'relay',
    async run(ctx) {
      const times = []
      for (const queue of ['a', 'b', 'default', 'a']) times.push(await ctx.call(nap, '1h', { queue }))
      return times.map((time) => (time - Date.parse(START)) / HOUR)
    },
  })
  const run = await app.start(relay)
  await Promise.all([app.advance('12h'), app.advance('12h')])
  expect(await run.result()).toEqual([1, 2, 3, 4])
  expect(elapsedOn(app)).toBe(DAY)
})

test('result skips no further than its run needs', async () => {
  const app = await open()
  const long = await app.start(nap, '30d')
  expect(await app.execute(nap, '1d')).toEqual(app.now())
  expect(elapsedOn(app)).toBe(DAY)
  expect((await long.describe()).status).toBe('running')
})

test('a signal that has been sent beats the timeout that result would skip to', async () => {
  const app = await open({ partitions: 2 })
  for (let round = 0; round < 20; round++) {
    const run = await app.start(listen, '1s')
    const key = run.id
    if (round % 2) void run.signal('go', round)
    else void app.produce('odradek.default.default.signals', { key, value: round, headers: { signal: 'go' } })
    expect(await run.result()).toBe(round)
  }
  expect(elapsedOn(app)).toBe(0)
})

test('retries with backoff take only virtual time', async () => {
  const app = await open()
  const flaky = activity({
    name: 'flaky',
    retry: { initialDelay: '1h', maxDelay: '1h', maxAttempts: 30 },
    run: ({ attempt }) => (attempt < 30 ? Promise.reject(new Error('not yet')) : attempt),
  })
  expect(await app.execute(flaky)).toBe(30)
  expect(elapsedOn(app)).toBe(29 * HOUR)
})

test('an activity that really waits is not skipped past', async () => {
  const app = await open()
  const racing = workflow({
    name: 'racing',
    run: (ctx) => Promise.race([ctx.step('slow', () => sleep(50, 'done')), ctx.sleep('1m')]),
  })
  expect(await app.execute(racing)).toBe('done')
})

test('a short startToClose fires in real time', async () => {
  const app = await open()
  const options = { timeouts: { startToClose: 30 }, retry: { maxAttempts: 1 } }
  await expect(app.execute(hang, undefined, options)).rejects.toMatchObject({ kind: 'startToClose' })
  expect(elapsedOn(app)).toBe(30)
})

test('advance goes on past an attempt that never ends', async () => {
  const app = await open()
  const job = await app.start(hang, undefined, { retry: { maxAttempts: 1 } })
  await app.advance('1h')
  expect(await job.describe()).toMatchObject({ status: 'timedOut', closedAt: new Date(Date.parse(START) + 600_000) })
})

test('advance finishes a call whose handler sleeps', async () => {
  const app = await open()
  const oven = actor({
    name: 'oven',
    initial: () => null,
    handlers: { bake: (ctx) => ctx.sleep('1h').then(() => Date.now()) },
  })
  const calls = [app.actor(oven, 'a').bake(), app.actor(oven, 'a').bake()]
  await app.advance('2h')
  expect(await Promise.all(calls)).toEqual([1, 2].map((hours) => Date.parse(START) + hours * HOUR))
})

test('a result that nothing can bring leaves the clock alone, and comes once it can', async () => {
  const app = await open()
  const patient = workflow({ name: 'patient', run: (ctx) => ctx.step('first', () => {}).then(() => ctx.receive('go')) })
  const run = await app.start(patient)
  const result = run.result()
  await expect(run.result({ timeout: 50 })).rejects.toThrow(TimeoutError)
  await run.signal('go', 'late')
  expect(await result).toBe('late')
  expect(elapsedOn(app)).toBe(0)
})

test('a result does not chase a run that loops for ever', async () => {
  const app = await open()
  const forever = workflow({ name: 'forever', run: (ctx) => ctx.sleep('365d').then(() => ctx.continueAsNew()) })
  await expect(app.execute(forever)).rejects.toThrow(/No result came within 100 years/)
})

test('a result outlasts a long advance, unless retention is set', async () => {
  const [usual, brief] = [await open(), await open({ retention: '1d' })]
  for (const app of [usual, brief]) {
    await app.start(nap, '1s', { id: 'nap' })
    await app.advance('3650d')
    await app.restart()
  }
  expect(await usual.handle('nap').result()).toEqual(new Date(Date.parse(START) + 1000))
  await expect(brief.handle('nap').result()).rejects.toThrow(NotFoundError)
})

test('a signal is held for signalHold on the virtual clock', async () => {
  const app = await open({ signalHold: '1d' })
  for (const id of ['early', 'late']) await app.handle(id).signal('go', id)
  await app.advance('23h')
  expect(await app.execute(listen, 0, { id: 'early' })).toBe('early')
  await app.advance('1h')
  expect(await app.execute(listen, 0, { id: 'late' })).toBeUndefined()
})

test('a bad duration or start time is refused', async () => {
  await expect((await open()).advance('soon')).rejects.toThrow(ValidationError)
  await expect(open({ now: 'never' })).rejects.toThrow(ValidationError)
})
