import crypto, { randomUUID } from 'node:crypto'
import { activity, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { LOGS } from '../support/apps.js'
import { expectClockPast, expectWaits, stage } from './stage.js'

const UUID_V4 = /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/
const sample = () => ({
  times: [Date.now(), new Date().getTime(), Date()],
  numbers: [Math.random(), Math.random()],
  uuids: [randomUUID(), crypto.randomUUID(), globalThis.crypto.randomUUID()],
})

test('the clock and randomness give the same values in replay, and others in another run', async () => {
  const passes = []
  const sampler = workflow({
    name: 'sampler',
    async run(ctx) {
      const samples = [sample()]
      await ctx.sleep(20)
      ctx.log.info('A log line uses up no random number')
      samples.push(sample())
      passes.push(samples)
      await ctx.receive('go')
      return samples
    },
  })
  const { app, restart } = await stage('embedded', { register: [sampler] })
  const run = await app.start(sampler)
  await expectWaits(run, 'signal go')
  await restart()
  await run.signal('go')
  const samples = await run.result()
  expect(passes).toEqual([samples, samples])
  expect(samples[0].times[0]).toBe((await run.describe()).startedAt.getTime())
  expect(samples[1].times[0] - samples[0].times[0]).toBeGreaterThanOrEqual(20)

  await app.handle('other').signal('go')
  const all = [...samples, ...(await app.execute(sampler, null, { id: 'other' }))]
  expect(new Set(all.flatMap(({ numbers, uuids }) => [...numbers, ...uuids])).size).toBe(20)
  for (const uuid of all.flatMap(({ uuids }) => uuids)) expect(uuid).toMatch(UUID_V4)
})

test('steps and the host keep the real clock and randomness', async () => {
  const attempts = []
  const stepping = workflow({
    name: 'stepping',
    run: (ctx) =>
      ctx.step(
        'real',
        () => {
          for (const began = Date.now(); Date.now() === began;);
          if (attempts.push(sample()) < 2) throw new Error('again')
        },
        { retry: { initialDelay: 0 } },
      ),
  })
  const { app } = await stage('embedded', { register: [stepping] })
  await app.execute(stepping)
  const all = [...attempts, sample()]
  expect(new Set(all.flatMap(({ numbers, uuids }) => [...numbers, ...uuids])).size).toBe(15)
  await expectClockPast(Date.now())
  expect(new Date(2020, 0, 2).getDate()).toBe(2)
  expect(new Date(undefined).getTime()).toBeNaN()
  class Stamp extends Date {}
  expect(new Stamp(5)).toBeInstanceOf(Stamp)
  expect([Date.name, Date.UTC(1970), new Date().constructor, structuredClone(new Date(5)) instanceof Date]).toEqual([
    'Date',
    0,
    Date,
    true,
  ])
  await expect(Promise.race(5)).rejects.toThrow(TypeError)
})

test('ctx.log writes each line once, with the run, however often the code is replayed', async () => {
  const chatty = workflow({
    name: 'chatty',
    async run(ctx) {
      const child = ctx.log.child({ part: 'child' })
      ctx.log.info('say 1')
      await ctx.step('step', ({ log }) => log.info('say 2'))
      child.warn('say 3')
      await ctx.receive('go')
      child.info('say 4')
    },
  })
  const { app, site, restart } = await stage('embedded', { register: [chatty] })
  const run = await app.start(chatty)
  await expectWaits(run, 'signal go')
  await restart({}, () => run.signal('go'))
  await run.result()
  expect(site.logs.filter(({ msg }) => msg.startsWith('say'))).toMatchObject(
    [1, 2, 3, 4].map((n) => ({ msg: `say ${n}`, id: run.id, runId: run.runId })),
  )
})

describe.each(LOGS)('on %s', (log) => {
  test('a long history replays without running a step again, and reads back whole', async () => {
    let calls = 0
    const next = activity({ name: 'next', run: (_, n) => ++calls && n + 1 })
    const long = workflow({
      name: 'long',
      async run(ctx) {
        let total = 0
        while (total < 150) total = await ctx.call(next, total)
        const wide = await Promise.all(Array.from({ length: 3000 }, () => ctx.call(next, 0)))
        await ctx.receive('go')
        return wide.reduce((sum, n) => sum + n, total)
      },
    })
    const { app, restart } = await stage(log, { register: [long, next] })
    const run = await app.start(long)
    await expectWaits(run, 'signal go')
    await restart()
    await run.signal('go')
    expect([await run.result(), calls]).toEqual([3150, 3150])
    const history = await run.history()
    expect(history.every(({ seq }, index) => seq === index + 1)).toBe(true)
    expect(history.filter(({ type }) => type === 'stepCompleted')).toHaveLength(3150)
    expect(history.at(-1).type).toBe('closed')
  })
})
