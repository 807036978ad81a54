import { activity, actor, CancelledError, ReplayError, TerminalError, ValidationError, workflow } from 'odradek'
import { replay } from 'odradek/testing'
import { expect, test, vi } from 'vitest'
import { open } from './open.js'

const stored = async (run) => JSON.parse(JSON.stringify(await run.history()))

const stepsOf = (names, end = (_ctx): unknown => undefined) =>
  workflow({
    name: 'flow',
    async run(ctx) {
      for (const name of names) await ctx.step(name, () => name)
      return end(ctx)
    },
  })

async function historyOf(definition) {
  const app = await open()
  const run = await app.start(definition)
  await app.advance('1d')
  return stored(run)
}

test('code sees in replay all that it saw live, and no activity runs', async () => {
  class Declined extends TerminalError {}
  const values = [undefined, null, 5n, new Map([[new Date(0), NaN]]), { $odradek: ['date', 0] }, Buffer.from('x')]
  const echo = vi.fn((_, value) => value)
  const local = activity({ name: 'echo', queue: 'far', retry: { maxAttempts: Infinity }, run: echo })
  const tally = actor({ name: 'tally', initial: () => 1, handlers: { add: (ctx, n) => (ctx.state += n) } })
  let seen
  const everything = workflow({
    name: 'everything',
    queue: 'far',
    async run(ctx, input) {
      seen = [input, ctx.id, ctx.runId, Math.random(), ctx.hasRelease('new')]
      ctx.setAttributes({ stage: 'begun' })
      ctx.onUpdate('note', (value) => seen.push(value))
      for (const value of values) seen.push(await ctx.call(local, value))
      seen.push(await ctx.step('fail', () => Promise.reject(new Declined('no'))).catch((e) => e instanceof Declined))
      seen.push(await (await ctx.start(stepsOf([]))).result(), await ctx.actor(tally, 'k').add(2))
      await ctx.publish('out', { key: 'k', headers: { empty: null } })
      seen.push(await ctx.receive('go'), await ctx.condition(() => false, { timeout: '1h' }), new Date())
      await ctx.sleep('9d').catch((error) => seen.push(error instanceof CancelledError, error.message))
    },
  })
  const app = await open({ errors: [Declined] })
  const run = await app.start(everything, new Set([1n]))
  await app.advance('1m')
  await run.update('note', values, { dedupeKey: 'once' })
  await run.signal('go', 7n)
  await app.advance('1d')
  await run.cancel('enough')
  await run.result()
  const live = seen
  echo.mockClear()

  for (const history of [await run.history(), await stored(run)]) {
    seen = undefined
    await replay(everything, history, { errors: [Declined] })
    expect(seen).toEqual(live)
  }
  expect(live).toEqual(expect.arrayContaining(values))
  expect(echo).not.toHaveBeenCalled()
})

test.each([
  ['another step', stepsOf(['reserve', 'refund']), /recorded step "charge" as its step 2.*now has step "refund"/],
  ['an earlier end', stepsOf(['reserve']), /recorded step "charge" as its step 2.*no longer comes to it/],
  ['a further step', stepsOf(['reserve', 'charge', 'ship']), /completed after step "charge".*goes on to step "ship"/],
  ['a throw', stepsOf(['reserve', 'charge'], () => Promise.reject(new Error('oh'))), /completed.*throws Error: oh/],
  ['a continuation', stepsOf(['reserve', 'charge'], (ctx) => ctx.continueAsNew()), /continues as new/],
  ['a bug', stepsOf(['reserve', 'charge'], (ctx) => ctx.missing()), /blocked by TypeError/],
])('a closed history refuses %s', async (_, changed, message) => {
  const replaying = replay(changed, await historyOf(stepsOf(['reserve', 'charge'])))
  await expect(replaying).rejects.toThrow(ReplayError)
  await expect(replaying).rejects.toThrow(message)
})

test('a failed history needs code that still fails', async () => {
  const failing = stepsOf(['reserve'], () => Promise.reject(new Error('no stock')))
  const history = await historyOf(failing)
  await replay(failing, history)
  await expect(replay(stepsOf(['reserve']), history)).rejects.toThrow(/as failed.*now returns/)
})

test('an open or terminated history holds code only to what is recorded', async () => {
  const app = await open()
  const run = await app.start(stepsOf(['reserve'], (ctx) => ctx.sleep('1h')))
  await app.advance(0)
  const histories = [await stored(run), await run.terminate().then(() => stored(run))]
  const longer = stepsOf(['reserve'], (ctx) => Promise.all([ctx.sleep('1h'), ctx.sleep('1d')]))
  for (const history of histories) {
    await replay(longer, history)
    await expect(replay(stepsOf(['charge']), history)).rejects.toThrow(ReplayError)
  }
})

test('a change behind hasRelease passes', async () => {
  const guarded = stepsOf(['reserve'], (ctx) => ctx.hasRelease('audit') && ctx.step('audit', () => {}))
  await expect(replay(guarded, await historyOf(stepsOf(['reserve'])))).resolves.toBeUndefined()
})

test('what is not a whole history of this workflow is refused, with the place', async () => {
  const flow = stepsOf(['reserve'])
  const history = await historyOf(flow)
  const changing = (index, change) => history.with(index, { ...history[index], ...change })
  for (const [bad, message] of [
    [undefined, /what handle.history\(\) gives/],
    [JSON.stringify(history), /a list/],
    [[], /'started'/],
    [history.toSpliced(1, 1), /history\[1\] must have seq 2/],
    [changing(1, { type: 'unheard' }), /history\[1\].type/],
    [changing(2, { at: 'noon' }), /history\[2\].at must be an ISO time/],
    [changing(2, { step: 9 }), /do not fit together/],
    [changing(0, { name: 'other' }), /is of workflow "other"/],
  ]) {
    await expect(replay(flow, bad)).rejects.toThrow(ValidationError)
    await expect(replay(flow, bad)).rejects.toThrow(message)
  }
  await expect(replay(workflow({ name: 'flow' }), history)).rejects.toThrow(ValidationError)
})
