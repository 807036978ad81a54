import { activity, AlreadyStartedError, NotFoundError, TerminatedError, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { eventually, LOGS } from '../support/apps.js'
import { aborted, errorOf, expectClockPast, expectStatus, stage } from './stage.js'

const subject = workflow({
  name: 'subject',
  async run(ctx, fate) {
    if (fate === 'failed') throw new Error('declined')
    return fate === 'running' ? ctx.receive('go') : fate
  },
})
const register = [subject]

const IF_OPEN = { default: 'refused', fail: 'refused', attach: 'attached', terminate: 'created' }
const IF_CLOSED = {
  default: { completed: 'refused', failed: 'created' },
  allowFailed: { completed: 'refused', failed: 'created' },
  allow: { completed: 'created', failed: 'created' },
  reject: { completed: 'refused', failed: 'refused' },
  attach: { completed: 'attached', failed: 'attached' },
}
const CASES = ['running', 'completed', 'failed'].flatMap((fate) =>
  Object.keys(IF_OPEN).flatMap((ifOpen) =>
    Object.keys(IF_CLOSED).map((ifClosed) => ({
      id: `${fate}/${ifOpen}/${ifClosed}`,
      fate,
      options: { ...(ifOpen !== 'default' && { ifOpen }), ...(ifClosed !== 'default' && { ifClosed }) },
      expected: fate === 'running' ? IF_OPEN[ifOpen] : IF_CLOSED[ifClosed][fate],
    })),
  ),
)

async function startFirst(app, { id, fate }) {
  const run = await app.start(subject, fate, { id })
  await expectStatus(run, fate)
  return run
}

async function startAgain(app, first, options) {
  try {
    const run = await app.start(subject, 'second', { id: first.id, ...options })
    if (run.created && run.runId !== first.runId && (await run.result()) === 'second') return 'created'
    return !run.created && run.runId === first.runId ? 'attached' : run
  } catch (error) {
    return error instanceof AlreadyStartedError ? 'refused' : error
  }
}

describe.each(LOGS)('on %s', (log) => {
  // A worker that stops moves its closed runs to the closed topic.
  test.each(['at once', 'after a restart'])('ifOpen and ifClosed hold in every combination, %s', async (when) => {
    const { app, restart } = await stage(log, { register })
    const firsts = await Promise.all(CASES.map((each) => startFirst(app, each)))
    if (when !== 'at once') await restart()
    const outcomes = await Promise.all(CASES.map(({ options }, index) => startAgain(app, firsts[index], options)))
    expect(CASES.map(({ id }, index) => [id, outcomes[index]])).toEqual(CASES.map(({ id, expected }) => [id, expected]))
  })

  test('after retention an id is forgotten and free, while an open run stays', async () => {
    const { app } = await stage(log, { register }, { retention: '1s' })
    const open = await app.start(subject, 'running')
    const closing = Date.now()
    await app.execute(subject, 'first', { id: 'a' })
    await eventually(() => app.handle('a').describe().catch(String)).toMatch(/^NotFoundError/)
    expect(Date.now()).toBeGreaterThanOrEqual(closing + 1000)
    expect(await app.execute(subject, 'second', { id: 'a', ifClosed: 'reject' })).toBe('second')
    await expectStatus(open, 'running')
  })

  test('a started handle keeps to its own run when the id is used again', async () => {
    const { app, restart } = await stage(log, { register })
    const runs = []
    for (const fate of ['failed', 'one', 'running', 'two']) {
      runs.push(await app.start(subject, fate, { id: 'a', ifOpen: 'terminate', ifClosed: 'allow' }))
      await expectStatus(runs.at(-1), ['failed', 'running'].includes(fate) ? fate : 'completed')
    }
    const outcomes = () => Promise.all([...runs, app.handle('a')].map((run) => run.result().catch(({ name }) => name)))
    expect(await outcomes()).toEqual(['Error', 'one', 'TerminatedError', 'two', 'two'])
    await restart()
    expect(await outcomes()).toEqual(['Error', 'one', 'TerminatedError', 'two', 'two'])
    expect((await runs[1].history())[0]).toMatchObject({ runId: runs[1].runId, input: 'one' })
    expect(await errorOf(app.start(subject, 'three', { id: 'a' }))).toBeInstanceOf(AlreadyStartedError)
  })

  test('of many clients that start one id at once, one creates the run and all get its result', async () => {
    const { site } = await stage(log, { register })
    const clients = await Promise.all([site.connect(), site.connect(), site.connect()])
    const options = { id: 'a', ifOpen: 'attach', ifClosed: 'attach' }
    const runs = await Promise.all([...clients, ...clients].map((app, n) => app.start(subject, n, options)))
    expect(runs.filter((run) => run.created)).toHaveLength(1)
    const winner = runs.findIndex((run) => run.created)
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(Array(6).fill(winner))
    expect(await clients[0].execute(subject, 'late', options)).toBe(winner)
  })
})

test('a closed run that is past its retention is not found by its own handle either', async () => {
  const { app, restart } = await stage('embedded', { register }, { retention: 300 })
  const run = await app.start(subject, 'running')
  await Promise.all([run.result(), run.signal('go')])
  await restart({}, () => expectClockPast(Date.now() + 300))
  await eventually(() => run.result().catch((error) => error)).toBeInstanceOf(NotFoundError)
})

test("ifOpen: 'terminate' aborts the old run's attempt, tells its waiters, and runs none of its clean-up", async () => {
  const seen = []
  const hang = activity({
    name: 'hang',
    async run(ctx) {
      seen.push('began')
      seen.push(await aborted(ctx.abortSignal))
    },
  })
  const tidy = workflow({ name: 'tidy', run: (ctx) => ctx.call(hang).finally(() => seen.push('finally')) })
  const { app } = await stage('embedded', { register: [subject, hang, tidy] })
  for (const definition of [tidy, hang]) {
    seen.length = 0
    const id = definition.name
    const executed = errorOf(app.execute(definition, undefined, { id }))
    await eventually(() => seen).toEqual(['began'])
    expect(await app.execute(subject, 'new', { id, ifOpen: 'terminate' })).toBe('new')
    expect(await executed).toBeInstanceOf(TerminatedError)
    await eventually(() => seen).toEqual(['began', expect.any(TerminatedError)])
  }
})
