import { activity, RetryAfterError, TerminalError, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { eventually, LOGS } from '../support/apps.js'
import { errorOf, eventsOf, expectWaits, stage } from './stage.js'

const AT_ONCE = { initialDelay: 0 }

/** Runs an activity that always throws, as a job and as a step, and gives the attempts of each. */
async function attemptsUntilFailure(makeError, retry) {
  const attempts = { job: 0, step: 0 }
  const failing = activity({
    name: 'failing',
    retry: { ...AT_ONCE, maxAttempts: 3, ...retry },
    async run(ctx, as) {
      attempts[as]++
      throw makeError(ctx.attempt)
    },
  })
  const caller = workflow({ name: 'caller', run: (ctx) => ctx.call(failing, 'step') })
  const { app } = await stage('embedded', { register: [failing, caller] })
  const errors = await Promise.all([app.execute(failing, 'job'), app.execute(caller)].map(errorOf))
  return { attempts: [attempts.job, attempts.step], messages: errors.map(({ message }) => message) }
}

test("the last attempt's error surfaces", async () => {
  expect(await attemptsUntilFailure((attempt) => new Error(`try ${attempt}`))).toEqual({
    attempts: [3, 3],
    messages: ['try 3', 'try 3'],
  })
})

class Declined extends Error {}
class Fraud extends TerminalError {}
const named = () => Object.assign(new Error('no'), { name: 'Expired' })

test.each([
  ['maxAttempts: 1', () => new Error('no'), { maxAttempts: 1 }, 1],
  ['the default of ten attempts', () => new Error('no'), { maxAttempts: undefined }, 10],
  ['a TerminalError', () => new TerminalError('no'), {}, 1],
  ['a subclass of TerminalError', () => new Fraud('no'), {}, 1],
  ['a listed name', named, { nonRetryable: ['Expired'] }, 1],
  ['a listed class that sets no name', () => new Declined('no'), { nonRetryable: ['Declined'] }, 1],
  ['maxAttempts, for a name that is not listed', named, { nonRetryable: ['Declined'] }, 3],
  ['maxAttempts, for a RetryAfterError', () => new RetryAfterError(0), {}, 3],
])('retries end at %s', async (_, makeError, retry, count) => {
  expect((await attemptsUntilFailure(makeError, retry)).attempts).toEqual([count, count])
})

const withBadGetter = () =>
  Object.defineProperty(new Error('no'), 'body', {
    enumerable: true,
    get() {
      throw new Error('The body has been consumed.')
    },
  })

test.each([
  ['text', () => 'no', /^no$/],
  ['undefined', () => undefined, /not an Error.*undefined/],
  ['a DOMException, as an aborted fetch does', () => new DOMException('no', 'TimeoutError'), /^no$/],
  ['a frozen error', () => Object.freeze(new Error('no')), /^no$/],
  ['an error with a getter that throws', withBadGetter, /^no$/],
])('an attempt that throws %s fails like any other', async (_, makeError, message) => {
  expect(await attemptsUntilFailure(makeError)).toEqual({
    attempts: [3, 3],
    messages: Array(2).fill(expect.stringMatching(message)),
  })
})

test('retries back off, and RetryAfterError sets the time of the next', async () => {
  const times = []
  const flaky = activity({
    name: 'flaky',
    run({ attempt }, errors) {
      times.push(Date.now())
      if (attempt === 4) return attempt
      if (errors === 'plain') throw new Error('busy')
      throw new RetryAfterError(attempt === 1 ? '100ms' : new Date(attempt === 2 ? Date.now() + 150 : -1))
    },
  })
  const { app } = await stage('embedded', { register: [flaky] })
  const expectGaps = (...least) =>
    least.forEach((ms, index) => expect(times[index + 1] - times[index]).toBeGreaterThanOrEqual(ms))
  expect(await app.execute(flaky, 'plain', { retry: { initialDelay: 20, factor: 3, maxAttempts: Infinity } })).toBe(4)
  expectGaps(20, 60, 180)
  times.length = 0
  expect(await app.execute(flaky, 'timed', { retry: { initialDelay: '1h' } })).toBe(4)
  expectGaps(100, 150, 0)
})

describe.each(LOGS)('on %s', (log) => {
  test('a finished step is kept while its sibling retries, across a restart', async () => {
    const calls = { steady: 0, flaky: [] }
    let isMended = false
    const pair = workflow({
      name: 'pair',
      run: (ctx) =>
        Promise.all([
          ctx.step('steady', () => ++calls.steady),
          ctx.step(
            'flaky',
            ({ attempt }) => {
              calls.flaky.push(attempt)
              if (!isMended) throw new Error('down')
              return 'up'
            },
            { retry: { maxAttempts: Infinity, initialDelay: 30, factor: 1 } },
          ),
        ]),
    })
    const { app, restart } = await stage(log, { register: [pair], grace: '20s' })
    const run = await app.start(pair)
    await eventually(() => calls.flaky.length).toBeGreaterThan(2)
    await expectWaits(run, 'activity flaky')
    expect(await run.describe()).toMatchObject({ status: 'running', error: { message: 'down' } })
    await restart({}, async () => (isMended = true))
    expect(await run.result()).toEqual([1, 'up'])
    expect(calls).toEqual({ steady: 1, flaky: calls.flaky.map((_, index) => index + 1) })
    expect(await eventsOf(run, 'attemptFailed')).toHaveLength(calls.flaky.length - 1)
  })
})
