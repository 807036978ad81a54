import { activity, TerminalError, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { eventually, LOGS } from '../support/apps.js'
import { aborted, expectStatus, expectWaits, stage } from './stage.js'

const flaky = activity({
  name: 'flaky',
  retry: { initialDelay: 0 },
  run: ({ attempt }, input) => (attempt === 1 ? Promise.reject(new Error('first try')) : input),
})

describe.each(LOGS)('on %s', (log) => {
  test('history tells the whole story as JSON, the same after the run has been archived', async () => {
    const story = workflow({
      name: 'story',
      async run(ctx, input) {
        await ctx.call(flaky, input, { retry: { maxAttempts: Infinity } })
        await ctx.sleep(1)
        return ctx.receive('go')
      },
    })
    const { app, restart } = await stage(log, { register: [story, flaky] })
    const run = await app.start(story, { amount: 5n })
    await expectWaits(run, 'signal go')
    await run.signal('go', { by: 'finance' })
    await run.result()
    const history = await run.history()
    expect(history).toMatchObject(
      [
        { type: 'started', name: 'story', runId: run.runId, input: { $odradek: expect.anything() } },
        { type: 'stepScheduled', name: 'flaky' },
        { type: 'attemptStarted', name: 'flaky' },
        { type: 'attemptFailed', name: 'flaky', error: { name: 'Error', message: 'first try' } },
        { type: 'retryDue', name: 'flaky' },
        { type: 'attemptStarted', name: 'flaky' },
        { type: 'stepCompleted', name: 'flaky' },
        { type: 'timerStarted' },
        { type: 'timerFired' },
        { type: 'signalAwaited', name: 'go' },
        { type: 'signalReceived', name: 'go', value: { by: 'finance' } },
        { type: 'signalTaken', name: 'go' },
        { type: 'closed', status: 'completed', result: { by: 'finance' } },
      ].map((event, index) => ({ ...event, seq: index + 1 })),
    )
    expect(JSON.parse(JSON.stringify(history))).toStrictEqual(history)
    const times = history.map(({ at }) => at)
    expect(times).toEqual(times.map((at) => new Date(at).toISOString()).sort())

    const description = await run.describe()
    expect(description).toMatchObject({ status: 'completed', closedAt: new Date(times.at(-1)), waitingOn: [] })
    await restart()
    expect([await run.history(), await run.describe()]).toEqual([history, description])
  })
})

test('describe lists all that an open run waits on', async () => {
  const waiting = workflow({
    name: 'waiting',
    run: (ctx) =>
      Promise.all([
        ctx.step('slow', ({ abortSignal }) => aborted(abortSignal)),
        ctx.sleep('1h'),
        ctx.receive('open'),
        ctx.receive('timed', { timeout: '2h' }),
      ]),
  })
  const { app } = await stage('embedded', { register: [waiting] })
  const run = await app.start(waiting, null, { id: 'a' })
  await expectWaits(run, 'activity slow', 'timer sleep', 'signal open', 'signal timed')
  const description = await run.describe()
  const hoursOn = (hours) => new Date(description.startedAt.getTime() + hours * 3_600_000)
  expect(description).toEqual({
    id: 'a',
    runId: run.runId,
    name: 'waiting',
    kind: 'workflow',
    queue: 'default',
    status: 'running',
    attempt: 1,
    attributes: {},
    startedAt: expect.any(Date),
    unreadSignals: 0,
    waitingOn: [undefined, hoursOn(1), undefined, hoursOn(2)].map((until) => ({
      kind: expect.any(String),
      name: expect.any(String),
      since: expect.any(Date),
      until,
    })),
  })
})

test('describe follows a job through its backoff and its failure', async () => {
  const doomed = activity({
    name: 'doomed',
    run: ({ attempt }) => Promise.reject(attempt < 3 ? new Error(`try ${attempt}`) : new TerminalError('final')),
  })
  const { app } = await stage('embedded', { register: [doomed] })
  const backingOff = await app.start(doomed, null, { retry: { initialDelay: '1m' } })
  await eventually(() => backingOff.describe()).toMatchObject({
    kind: 'job',
    status: 'queued',
    error: { message: 'try 1' },
    waitingOn: [{ kind: 'activity', name: 'doomed', until: expect.any(Date) }],
  })
  const failed = await app.start(doomed, null, { retry: { initialDelay: 0 } })
  await expectStatus(failed, 'failed')
  expect(await failed.describe()).toMatchObject({ attempt: 3, error: { message: 'final', code: 'TERMINAL' } })
})
