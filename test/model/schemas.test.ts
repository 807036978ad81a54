import { activity, receiver, signal, update, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { errorOf, eventsOf, eventually, onEveryLog, statusOf } from './stage.js'

const cents = z.string().regex(/^\d+$/).transform(Number)
const SCHEMAS = { sync: cents, async: cents.refine(async (value) => value < 1000) }

onEveryLog((launch) => {
  test.each(['sync', 'async'])('%s schemas transform once, and refuse without a retry', async (kind) => {
    const schema = SCHEMAS[kind]
    let attempts = 0
    const job = activity({
      name: 'job',
      input: schema,
      output: schema,
      run: (_, n) => (attempts++, n ? `${n + 1}` : 'x'),
    })
    const flow = workflow({
      name: 'flow',
      input: schema,
      output: schema,
      retry: { maxAttempts: 3 },
      run: async (ctx, amount) => `${await ctx.call(job, `${amount + 1}`)}`,
    })
    const { app } = await launch([job, flow])
    expect(await app.execute(flow, '1')).toBe(3)
    for (const verb of ['start', 'execute', 'enqueue'])
      expect(await errorOf(app[verb](flow, 'x', { id: 'bad' }))).toBeInstanceOf(ValidationError)
    expect(await statusOf(app.handle('bad'))).toBe('NotFoundError')
    for (const [name, input] of [
      ['flow', 'x'],
      ['job', 'x'],
      ['job', '0'],
    ]) {
      const run = await app.start(name, input)
      expect(await errorOf(run.result())).toBeInstanceOf(ValidationError)
      expect((await run.describe()).attempt).toBe(1)
    }
    expect(attempts).toBe(2)
  })

  test.each(['sync', 'async'])('a %s schema checks an update, and a completion from outside', async (kind) => {
    const schema = SCHEMAS[kind]
    const pay = update('pay', schema)
    const approve = activity({ name: 'approve', output: schema, run: (ctx) => ctx.completeLater() })
    const flow = workflow({
      name: 'flow',
      run: (ctx) => (ctx.onUpdate(pay, (amount) => amount + 1), ctx.call(approve)),
    })
    const { app } = await launch([flow, approve])
    const run = await app.start(flow)
    await eventually(() => eventsOf(run, 'attemptHandedOff')).toHaveLength(1)
    const before = await run.history()
    expect(await errorOf(run.update('pay', 'x'))).toBeInstanceOf(ValidationError)
    expect(await errorOf(app.completeActivity({ id: run.id }, 'x'))).toBeInstanceOf(ValidationError)
    expect(await run.history()).toEqual(before)
    expect(await run.update(pay, '1')).toBe(2)
    await app.completeActivity({ id: run.id }, '7')
    expect(await run.result()).toBe(7)
  })

  test("a bad signal is refused at a typed sender, and an outside producer's is parked", async () => {
    const [received, handled] = [signal('received', cents), signal('handled', cents)]
    const flow = workflow({
      name: 'flow',
      async run(ctx) {
        const seen = []
        ctx.onSignal(handled, (amount) => seen.push(amount))
        seen.push(await ctx.receive(received))
        return seen
      },
    })
    const { app, site } = await launch([flow])
    const run = await app.start(flow, undefined, { id: 'a' })
    expect(await errorOf(run.signal(received, 'x'))).toBeInstanceOf(ValidationError)
    expect(await errorOf(app.signalWithStart(flow, null, received, 'x', { id: 'a' }))).toBeInstanceOf(ValidationError)
    const sent = [
      ['handled', 'x'],
      ['handled', '1'],
      ['received', 'y'],
      ['received', '2'],
    ]
    await app.produce(
      site.own('signals'),
      sent.map(([name, value]) => ({ key: 'a', value, headers: { signal: name } })),
    )
    expect(await run.result()).toEqual([1, 2])
    const parked = new Set(site.logs.filter(({ msg }) => /parked/.test(msg)).map(({ id }) => id))
    const inputs = []
    for (const id of parked) {
      await eventually(() => statusOf(app.handle(id))).toBe('parked')
      inputs.push((await app.handle(id).history())[0].input)
    }
    expect(inputs).toEqual(['x', 'y'])
  })

  test('a receiver parks a record that fails the schema, and goes on', async () => {
    const job = activity({ name: 'job', input: SCHEMAS.async, run: (_, amount) => amount })
    const { app, site, restart } = await launch([job])
    const topic = site.topic('in')
    await app.createTopic(topic)
    await app.produce(
      topic,
      ['1', '5000', '3'].map((value) => ({ value })),
    )
    await restart({ receivers: [receiver({ name: 'r', topic, from: 'beginning', start: job })] })
    const runs = [0, 1, 2].map((offset) => app.handle(`r:${topic}-0-${offset}`))
    await eventually(() => Promise.all(runs.map(statusOf))).toEqual(['completed', 'parked', 'completed'])
    expect(await runs[2].result()).toBe(3)
  })
})
