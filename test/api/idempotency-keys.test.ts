import { activity, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { expectWaits, stage } from './stage.js'

const UUID = /^[\da-f]{8}-[\da-f]{4}-[1-8][\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/
const keysOf = (ctx) => ({ run: ctx.idempotencyKey, id: ctx.workflowIdempotencyKey })
const charge = activity({ name: 'charge', run: keysOf })
const refund = activity({ name: 'refund', run: keysOf })
const script = workflow({
  name: 'script',
  async run(ctx, calls) {
    const keys = []
    for (const [name, key] of calls) keys.push(await (name === 'wait' ? ctx.receive('go') : ctx.call(name, 0, { key })))
    return keys
  },
})
const register = [charge, refund, script]

test('both keys are UUIDs that hold across attempts', async () => {
  const seen = []
  const flaky = activity({
    name: 'flaky',
    retry: { initialDelay: 0 },
    run: (ctx) => (seen.push(keysOf(ctx)) < 3 ? Promise.reject(new Error('again')) : keysOf(ctx)),
  })
  const { app } = await stage('embedded', { register: [flaky, script] })
  const [keys] = await app.execute(script, [['flaky']])
  expect(keys).toEqual({ run: expect.stringMatching(UUID), id: expect.stringMatching(UUID) })
  expect(seen).toEqual([keys, keys, keys])
})

test('every step of every id has keys of its own', async () => {
  const { app } = await stage('embedded', { register })
  const calls = [['charge'], ['charge'], ['refund'], ['charge', '1'], ['refund', '1']]
  const runs = await Promise.all([app.execute(script, calls), app.execute(script, calls)])
  const jobs = await Promise.all([app.execute(charge), app.execute(charge)])
  expect(new Set([...runs.flat(), ...jobs].flatMap(Object.values)).size).toBe(24)
})

test('only workflowIdempotencyKey survives a rerun, even one that takes another path and is replayed', async () => {
  const { app, restart } = await stage('embedded', { register })
  const options = { id: 'order-1', ifClosed: 'allow' }
  const [first, keyed, second] = await app.execute(script, [['charge'], ['charge', 'tip'], ['charge']], options)
  const rerun = await app.start(script, [['refund'], ['charge'], ['wait'], ['charge'], ['charge', 'tip']], options)
  await expectWaits(rerun, 'signal go')
  await restart()
  await rerun.signal('go')
  const [, firstAgain, , secondAgain, keyedAgain] = await rerun.result()
  expect([firstAgain.id, secondAgain.id, keyedAgain.id]).toEqual([first.id, second.id, keyed.id])
  expect(new Set([first, second, keyed, firstAgain, secondAgain, keyedAgain].map(({ run }) => run)).size).toBe(6)

  const [job, jobAgain] = [await app.execute(charge, 0, options), await app.execute(charge, 0, options)]
  expect(jobAgain.id).toBe(job.id)
  expect(jobAgain.run).not.toBe(job.run)
})

test('workflowIdempotencyKey never changes between releases, as banks remember it', async () => {
  const { app } = await stage('embedded', { register }, { domain: 'shop' })
  const keys = await app.execute(script, [['charge'], ['charge', 'tip']], { id: 'order-1' })
  expect(keys.map(({ id }) => id)).toEqual([
    '3dca8d5e-f805-5eae-911f-29b8b3ab4bf1',
    'be5d7d56-c434-5d1f-9579-87404b7d3b94',
  ])
})
