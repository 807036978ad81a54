import { TerminalError, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { eventually } from '../support/apps.js'
import { aborted, eventsOf, expectWaits, gate, stage } from './stage.js'

async function begin(run, input) {
  const definition = workflow({ name: 'subject', run })
  const staged = await stage('embedded', { register: [definition] })
  return { ...staged, run: await staged.app.start(definition, input) }
}
const fail = (ctx, name) => ctx.step(name, () => Promise.reject(new TerminalError(name)))

describe.each(['race', 'any'])('Promise.%s', (combinator) => {
  test('a receive that loses takes no signal, live or replayed', async () => {
    const { run, restart } = await begin(async (ctx) => {
      await Promise[combinator]([ctx.receive('a'), ctx.sleep(1)])
      const won = await Promise[combinator]([ctx.receive('a'), ctx.receive('b')])
      await ctx.receive('go')
      return [won, await ctx.receive('a'), await ctx.receive('a')]
    })
    await expectWaits(run, 'signal a', 'signal b')
    await Promise.all([run.signal('b', 'b1'), run.signal('a', 'a1')])
    await expectWaits(run, 'signal go')
    await restart()
    await Promise.all([run.signal('a', 'a2'), run.signal('go')])
    expect(await run.result()).toEqual(['b1', 'a1', 'a2'])
  })

  test('of signals that are already there, only the winner is taken', async () => {
    const { run } = await begin(async (ctx) => {
      await ctx.receive('go')
      const plain = await Promise[combinator](['plain', ctx.receive('a')])
      const first = await Promise[combinator](new Set([ctx.receive('a'), ctx.receive('b'), ctx.receive('a')]))
      return [plain, first, await ctx.receive('b'), await ctx.receive('a')]
    })
    await Promise.all([run.signal('a', 'a1'), run.signal('a', 'a2'), run.signal('b', 'b1'), run.signal('go')])
    expect(await run.result()).toEqual(['plain', 'a1', 'b1', 'a2'])
  })

  test('one receive can enter race after race, and takes one signal', async () => {
    const { run, restart } = await begin(async (ctx) => {
      const stop = ctx.receive('stop')
      const seen = []
      while (seen.at(-1) !== 'stop1') seen.push(await Promise[combinator]([stop, ctx.receive('tick')]))
      return [...seen, await stop, await ctx.receive('stop')]
    })
    await Promise.all([run.signal('tick', 1), run.signal('tick', 2)])
    await eventually(() => eventsOf(run, 'signalTaken')).toHaveLength(2)
    await restart()
    await Promise.all([run.signal('tick', 3), run.signal('stop', 'stop1'), run.signal('stop', 'stop2')])
    expect(await run.result()).toEqual([1, 2, 3, 'stop1', 'stop1', 'stop2'])
  })
})

test('a failure ends a race and frees its receive, but does not end Promise.any', async () => {
  const { run } = await begin(async (ctx) => [
    await Promise.race([ctx.receive('a'), fail(ctx, 'first')]).catch(({ message }) => message),
    await Promise.any([ctx.receive('a'), fail(ctx, 'second')]),
  ])
  await eventually(() => eventsOf(run, 'stepFailed')).toHaveLength(2)
  await run.signal('a', 'a1')
  expect(await run.result()).toEqual(['first', 'a1'])
})

test('three branches that finish in reverse keep their results across a restart', async () => {
  const gates = { a: gate(), b: gate(), c: gate() }
  const finished = []
  const { run, restart } = await begin((ctx) =>
    Promise.all(
      ['a', 'b', 'c'].map(async (branch) => {
        const finish = (value) => finished.push(value) && value
        const first = await ctx.step('first', async ({ abortSignal }) => {
          await Promise.race([gates[branch].opened, aborted(abortSignal)])
          abortSignal.throwIfAborted()
          return finish(`${branch}1`)
        })
        return ctx.step('second', () => finish(`${first}2`))
      }),
    ),
  )
  for (const [index, branch] of ['c', 'b', 'a'].entries()) {
    gates[branch].open()
    await eventually(() => eventsOf(run, 'stepCompleted')).toHaveLength(2 * index + 2)
    if (branch === 'b') await restart()
  }
  expect(await run.result()).toEqual(['a12', 'b12', 'c12'])
  expect(finished).toEqual(['c1', 'c12', 'b1', 'b12', 'a1', 'a12'])
})

test('when two branches throw, each combinator behaves as it does natively', async () => {
  const { run } = await begin(async (ctx) => {
    const branches = () => [ctx.sleep(1).then(() => fail(ctx, 'x')), fail(ctx, 'x')]
    const settled = await Promise.allSettled([...branches(), ctx.step('fine', () => 1)])
    const aggregate = await Promise.any(branches()).catch((error) => error)
    await ctx.step('report', () => [settled.map(({ status }) => status), aggregate.errors.length])
    await Promise.all(branches())
  })
  await expect(run.result()).rejects.toMatchObject({ name: 'TerminalError', message: 'x' })
  expect((await eventsOf(run, 'stepCompleted')).at(-1).result).toEqual([['rejected', 'rejected', 'fulfilled'], 2])
})
