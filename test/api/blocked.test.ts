import { readFile } from 'node:fs/promises'
import { setTimeout as delay } from 'node:timers/promises'
import { activity, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { eventually, LOGS } from '../support/apps.js'
import { errorOf, eventsOf, expectStatus, expectWaits, stage } from './stage.js'

const version = (run) => ({ register: [workflow({ name: 'subject', run })] })

async function expectBlocked(run, name, message) {
  await expectStatus(run, 'blocked')
  expect((await run.describe()).error).toMatchObject({ name, message: expect.stringMatching(message) })
}

function inOrder(ran, ...names) {
  return version(async (ctx) => {
    for (const name of names) await (name === 'go' ? ctx.receive(name) : ctx.step(name, () => ran.push(name)))
    return 'done'
  })
}

describe.each(LOGS)('on %s', (log) => {
  test('swapped steps block the run, naming both, until the old code is back', async () => {
    const ran = []
    const { app, restart } = await stage(log, inOrder(ran, 'reserve', 'charge', 'go', 'ship'))
    const run = await app.start('subject')
    const result = run.result()
    await expectWaits(run, 'signal go')
    await restart(inOrder(ran, 'charge', 'reserve', 'go', 'ship'))
    await run.signal('go')
    await expectBlocked(run, 'ReplayError', /"reserve".*"charge"/)
    await app.handle('neighbour').signal('go')
    expect(await app.execute('subject', null, { id: 'neighbour' })).toBe('done')
    ran.length = 0
    await restart()
    expect([await result, ran]).toEqual(['done', ['ship']])
    expect(await run.describe()).toMatchObject({ error: undefined, waitingOn: [] })
  })
})

test.each([
  ['a step removed', ['a', 'go']],
  ['a step put in', ['a', 'new', 'b', 'go']],
  ['an early return', ['a']],
])('%s blocks the run, and nothing of the new code is run', async (_, names) => {
  const ran = []
  const { app, restart } = await stage('embedded', inOrder(ran, 'a', 'b', 'go'))
  const run = await app.start('subject')
  await expectWaits(run, 'signal go')
  await restart(inOrder(ran, ...names), () => run.signal('go'))
  await expectBlocked(run, 'ReplayError', /recorded step "b"/)
  expect(ran).toEqual(['a', 'b'])
})

test.each([
  ['TypeError', (input) => input.missing.field],
  ['ReferenceError', () => undeclared],
])(
  "a %s of the workflow's own blocks it, commits nothing of that turn, and is mended by a deploy",
  async (name, bug) => {
    const ran = []
    const withEnding = (ending) =>
      version(async (ctx, input) => {
        await ctx.step('charge', () => ran.push('charge'))
        const mail = ctx.step('mail', () => ran.push('mail'))
        ending(input)
        return mail
      })
    const { app, restart } = await stage('embedded', withEnding(bug))
    const run = await app.start('subject', {})
    await expectBlocked(run, name, /./)
    await restart()
    await expectBlocked(run, name, /./)
    expect(ran).toEqual(['charge'])
    await restart(withEnding(() => {}))
    await run.result()
    expect(ran).toEqual(['charge', 'mail'])
    expect(await eventsOf(run, 'blocked')).toHaveLength(1)
  },
)

test('a step in backoff waits while its run is blocked, and its retry runs after the deploy', async () => {
  const attempts = []
  const flaky = ({ attempt }) => (attempts.push(attempt) < 2 ? Promise.reject(new Error('again')) : 'done')
  const withEnding = (ending) =>
    version(async (ctx) => {
      const step = ctx.step('flaky', flaky, { retry: { initialDelay: 200 } })
      await ctx.sleep(1).then(ending)
      return step
    })
  const { app, restart } = await stage(
    'embedded',
    withEnding((nothing) => nothing.field),
  )
  const run = await app.start('subject')
  await expectBlocked(run, 'TypeError', /field/)
  await eventually(() => eventsOf(run, 'retryDue')).toHaveLength(1)
  await restart(withEnding(() => {}))
  expect([await run.result(), attempts]).toEqual(['done', [1, 2]])
})

test("runs that share a promise never act in each other's name", async () => {
  let shared
  const { app } = await stage(
    'embedded',
    version(async (ctx) => {
      await (shared ??= ctx.receive('go').then())
      await ctx.sleep(1)
      return ctx.id
    }),
  )
  const [owner, borrower] = [await app.start('subject'), await app.start('subject')]
  await owner.signal('go')
  expect(await owner.result()).toBe(owner.id)
  await expectBlocked(borrower, 'ReplayError', /not durable/)
})

test('a TypeError from a step fails the run, as does any other error of its own', async () => {
  const fetchFailed = () => Promise.reject(new TypeError('fetch failed'))
  const { app } = await stage(
    'embedded',
    version((ctx, isOwn) => {
      if (isOwn) throw new RangeError('too much')
      return ctx.step('fetch', fetchFailed, { retry: { maxAttempts: 1 } })
    }),
  )
  expect(await errorOf(app.execute('subject', false))).toBeInstanceOf(TypeError)
  expect(await errorOf(app.execute('subject', true))).toBeInstanceOf(RangeError)
})

test.each([
  ['a timer', () => delay(1)],
  ['a file', () => readFile(import.meta.filename)],
  ['a promise that never settles', () => new Promise(() => {})],
])('awaiting %s blocks the run until the code is mended', async (_, wait) => {
  const after = (first) => version((ctx) => first(ctx).then(() => ctx.step('after', () => 'done')))
  const { app, restart } = await stage('embedded', after(wait))
  const run = await app.start('subject')
  await expectBlocked(run, 'ReplayError', /not durable/)
  await restart(after((ctx) => ctx.sleep(1)))
  expect(await run.result()).toBe('done')
})

test('a timer that beats a durable wait blocks the run rather than decide its result', async () => {
  const { app } = await stage(
    'embedded',
    version((ctx) => Promise.race([delay(20, 'timer'), ctx.sleep('1h')])),
  )
  await expectBlocked(await app.start('subject'), 'ReplayError', /not durable/)
})

test("a step that uses its workflow's ctx fails at once and says why", async () => {
  const { app } = await stage(
    'embedded',
    version((ctx) => ctx.step('outer', () => ctx.sleep(1))),
  )
  expect((await errorOf(app.execute('subject'))).message).toContain("A step cannot use its workflow's ctx")
})

test('work whose code no worker has waits, says so, and goes on once it is deployed', async () => {
  const late = activity({ name: 'late', run: () => 'job' })
  const lateFlow = workflow({ name: 'lateFlow', run: () => 'flow' })
  const caller = workflow({ name: 'caller', run: (ctx) => ctx.call(late) })
  const { app, restart } = await stage('embedded', { register: [caller] })
  const runs = await Promise.all([late, 'late', caller, lateFlow, 'lateFlow'].map((target) => app.start(target)))
  for (const [index, run] of runs.entries()) await expectWaits(run, index < 3 ? 'code late' : 'code lateFlow')
  await restart({ register: [caller, late, lateFlow] })
  expect(await Promise.all(runs.map((run) => run.result()))).toEqual(['job', 'job', 'job', 'flow', 'flow'])
})
