import { activity, LimitError, TerminalError, ValidationError, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { LOGS } from '../support/apps.js'
import { errorOf, expectWaits, stage } from './stage.js'

const RICH = {
  date: new Date(1_700_000_000_123),
  big: 9007199254740993n,
  nothing: undefined,
  numbers: [NaN, -0, Infinity],
  map: new Map([[1n, new Set(['a', new Date(0)])]]),
  buffer: Buffer.from([0, 255]),
  bytes: new Uint8Array([1, 2]),
  text: 'žluťoučký \u{1f9f5} \0',
}
const echo = activity({ name: 'echo', run: (_, input) => input })

class Declined extends Error {
  name = 'Declined'
  reason = { code: 51n, at: new Date(5) }
  retry = () => {}
}

describe.each(LOGS)('on %s', (log) => {
  test('rich values are equal as input, result and signal, live and replayed', async () => {
    const seen = []
    const carry = workflow({
      name: 'carry',
      async run(ctx, input) {
        const all = [input, await ctx.call(echo, input), await ctx.step('own', () => RICH), await ctx.receive('value')]
        seen.push(all)
        await ctx.receive('go')
        return all
      },
    })
    const { app, restart } = await stage(log, { register: [carry, echo] })
    const run = await app.start(carry, RICH)
    await run.signal('value', RICH)
    await expectWaits(run, 'signal go')
    await restart()
    await run.signal('go')
    expect([await run.result(), ...seen]).toStrictEqual(Array(3).fill(Array(4).fill(RICH)))
  })

  test('a 2 MB result fails that call alone, once; 20 steps of 200 KB then succeed', async () => {
    let attempts = 0
    const heavy = workflow({
      name: 'heavy',
      async run(ctx) {
        const huge = 'x'.repeat(2_000_000)
        const calls = [ctx.step('huge', () => attempts++ + huge), ctx.call(echo, huge), ctx.call(echo, 'small')]
        const outcomes = await Promise.all(calls.map((call) => call.catch((error) => error instanceof LimitError)))
        const inputs = Array.from({ length: 20 }, (_, n) => String(n).padEnd(200_000, '.'))
        const results = await Promise.all(inputs.map((input) => ctx.call(echo, input)))
        await ctx.receive('go')
        return [...outcomes, results.every((result, n) => result === inputs[n])]
      },
    })
    const { app, restart } = await stage(log, { register: [heavy, echo] })
    const run = await app.start(heavy)
    await expectWaits(run, 'signal go')
    await restart()
    await run.signal('go')
    expect(await run.result()).toEqual([true, true, 'small', true])
    expect(attempts).toBe(1)
    await restart()
    const history = await run.history()
    expect(history.filter(({ result }) => result?.length === 200_000)).toHaveLength(20)
  })

  test('megabytes of held signals reach their run at once, and an oversized error is trimmed, not lost', async () => {
    const hoard = workflow({
      name: 'hoard',
      async run(ctx) {
        const values = await Promise.all(Array.from({ length: 20 }, () => ctx.receive('value')))
        throw new Error(`${values.join('').length} ${values.join('')}`)
      },
    })
    const { app } = await stage(log, { register: [hoard] })
    await Promise.all(Array.from({ length: 20 }, () => app.handle('a').signal('value', 'x'.repeat(500_000))))
    const { message } = await errorOf(app.execute(hoard, null, { id: 'a' }))
    expect(message.slice(0, 12)).toBe('10000000 xxx')
  })

  test('payloads just under a raised maxPayload go all the way', async () => {
    const relay = workflow({ name: 'relay', run: async (ctx) => ctx.call(echo, await ctx.receive('value')) })
    const { app } = await stage(log, { register: [relay, echo] }, { maxPayload: 2_000_000 })
    const value = 'x'.repeat(1_999_990)
    await app.handle('a').signal('value', value)
    expect((await app.execute(relay, value, { id: 'a' })) === value).toBe(true)
  })
})

test('errors keep their class, stack, cause and fields: live, replayed and at the caller', async () => {
  const caught = []
  function decline() {
    throw new Declined('no funds', { cause: new TerminalError('closed account') })
  }
  const pay = workflow({
    name: 'pay',
    async run(ctx) {
      const error = await ctx.step('charge', decline, { retry: { maxAttempts: 1 } }).catch((thrown) => thrown)
      caught.push(error)
      await ctx.receive('go')
      throw error
    },
  })
  const { app, site, restart } = await stage('embedded', { register: [pay] }, { errors: [Declined] })
  const run = await app.start(pay)
  await expectWaits(run, 'signal go')
  await restart()
  await run.signal('go')
  caught.push(await errorOf(run.result()))
  expect(caught).toHaveLength(3)
  for (const error of caught) {
    expect(error).toBeInstanceOf(Declined)
    expect(error).toMatchObject({ name: 'Declined', message: 'no funds', reason: { code: 51n, at: new Date(5) } })
    expect(error.stack).toContain('at decline')
    expect(error.cause).toBeInstanceOf(TerminalError)
    expect(error.retry).toBeUndefined()
  }
  const stranger = await site.connect({ errors: [] })
  expect(await errorOf(stranger.handle(run.id).result())).toMatchObject({ name: 'Declined', message: 'no funds' })
})

test('code gets a copy in the stored form, so that a change to it leaks nowhere', async () => {
  class Money {
    cents = 5
  }
  const shared = { items: [1] }
  const meddle = activity({
    name: 'meddle',
    retry: { initialDelay: 0 },
    run: ({ attempt }, list) => (list.push(attempt) && attempt < 2 ? Promise.reject(new Error('again')) : list),
  })
  const copying = workflow({
    name: 'copying',
    async run(ctx) {
      const list = []
      const call = ctx.call(meddle, list)
      list.push('later')
      const isSame = (await ctx.step('shared', () => shared)) === shared
      return [await call, isSame, (await ctx.step('money', () => new Money())) instanceof Money]
    },
  })
  const { app } = await stage('embedded', { register: [copying, meddle] })
  expect(await app.execute(copying)).toEqual([[2], false, false])
})

test('what cannot be kept is refused with its path, wherever it is given', async () => {
  const bad = { order: { onPaid() {} } }
  const returning = workflow({ name: 'returning', run: (_, size) => (size ? 'x'.repeat(size) : bad) })
  const stepping = workflow({ name: 'stepping', run: (ctx) => ctx.step('bad', () => bad) })
  const { app } = await stage('embedded', { register: [echo, returning, stepping] })
  const refused = [
    app.start(echo, bad),
    app.handle('a').signal('s', bad),
    app.execute(returning),
    app.execute(stepping),
  ]
  for (const error of await Promise.all(refused.map(errorOf))) {
    expect(error).toBeInstanceOf(ValidationError)
    expect(error.message).toContain('order.onPaid')
  }
  const huge = 'x'.repeat(600_000)
  const tooLarge = [app.enqueue(echo, huge), app.handle('a').signal('s', huge), app.execute(returning, 600_000)]
  for (const error of await Promise.all(tooLarge.map(errorOf))) expect(error).toBeInstanceOf(LimitError)
})
