import { activity, NotFoundError, TerminalError, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { aborted, errorOf, eventsOf, eventually, expectClockPast, onEveryLog } from './stage.js'

class Declined extends Error {}

function defineApproval(options = {}) {
  const tokens = []
  const approve = activity({
    name: 'approve',
    retry: { initialDelay: 1 },
    ...options,
    run: (ctx) => (tokens.push(ctx.token), ctx.completeLater()),
  })
  const approval = workflow({
    name: 'approval',
    run: (ctx, count = 1) => Promise.all(Array.from({ length: count }, () => ctx.call(approve))),
  })
  return { tokens, register: [approve, approval] }
}

const expectHandedOff = (run, count = 1) => eventually(() => eventsOf(run, 'attemptHandedOff')).toHaveLength(count)

onEveryLog((launch) => {
  test('heartbeat details reach the next attempt after a failure and a missed beat, and the last error surfaces', async () => {
    const seen = []
    const copy = activity({
      name: 'copy',
      retry: { maxAttempts: 3, initialDelay: 1 },
      timeouts: { heartbeat: 50 },
      run(ctx) {
        seen.push(ctx.heartbeatDetails)
        for (const row of [1n, 2n]) ctx.heartbeat({ attempt: ctx.attempt, row })
        if (ctx.attempt !== 2) throw new Error(`attempt ${ctx.attempt}`)
        return aborted(ctx.abortSignal).then(({ kind }) => seen.push(kind))
      },
    })
    const { app } = await launch([copy])
    expect((await errorOf(app.execute(copy))).message).toBe('attempt 3')
    expect(seen).toEqual([undefined, { attempt: 1, row: 2n }, 'heartbeat', { attempt: 2, row: 2n }])
  })

  test("a user's error class stops retries by its name, and is caught by instanceof", async () => {
    let attempts = 0
    const decline = () => Promise.reject(new Declined(`attempt ${++attempts}`))
    const paying = workflow({
      name: 'paying',
      run: (ctx) =>
        ctx
          .step('charge', decline, { retry: { nonRetryable: ['Declined'] } })
          .catch((error) => [error instanceof Declined, error.message]),
    })
    const { app } = await launch([paying], { errors: [Declined] })
    expect(await app.execute(paying)).toEqual([true, 'attempt 1'])
  })

  test('a token works once, from another app, past the clocks of the attempt and after a change of owner', async () => {
    const { tokens, register } = defineApproval({ timeouts: { heartbeat: 20 } })
    const { app, site, restart } = await launch(register)
    const run = await app.start('approval')
    await expectHandedOff(run)
    await expectClockPast(Date.now() + 40)
    await restart()
    const outsider = await site.connect({ domain: `${site.domain}-web` })
    for (const bad of ['', 'nonsense', tokens[0].slice(0, -4), 7, null, {}])
      expect(await errorOf(outsider.completeActivity(bad, 1))).toBeInstanceOf(ValidationError)
    await outsider.completeActivity(tokens[0], new Date(5))
    expect(await errorOf(outsider.completeActivity(tokens[0], 2))).toBeInstanceOf(NotFoundError)
    expect(await errorOf(outsider.failActivity(tokens[0], new Error('late')))).toBeInstanceOf(NotFoundError)
    expect([await run.result(), tokens.length]).toEqual([[new Date(5)], 1])
  })

  test('a failure from outside is retried under a new token, unless it is terminal or non-retryable', async () => {
    const { tokens, register } = defineApproval({ retry: { initialDelay: 1, nonRetryable: ['Declined'] } })
    const { app } = await launch(register, { errors: [Declined] })
    const job = await app.start('approve')
    await expectHandedOff(job)
    await app.failActivity(tokens[0], new Error('again'))
    await expectHandedOff(job, 2)
    expect(await errorOf(app.completeActivity(tokens[0], 1))).toBeInstanceOf(NotFoundError)
    await app.failActivity(tokens[1], new TerminalError('never'))
    expect(await errorOf(job.result())).toBeInstanceOf(TerminalError)

    await job.retry()
    await eventually(() => tokens).toHaveLength(3)
    await app.failActivity(tokens[2], new Declined('no'))
    expect(await errorOf(job.result({ timeout: '10s' }))).toBeInstanceOf(Declined)
  })

  test('an id does for a token while one activity is under way', async () => {
    const { tokens, register } = defineApproval()
    const { app } = await launch(register)
    const run = await app.start('approval', 2)
    await expectHandedOff(run, 2)
    const job = await app.start('approve')
    await expectHandedOff(job)
    await app.completeActivity({ id: job.id, queue: 'default' }, 'job')
    expect(await errorOf(app.completeActivity({ id: run.id }))).toBeInstanceOf(ValidationError)
    expect(await errorOf(app.completeActivity({ id: 'nobody' }))).toBeInstanceOf(NotFoundError)
    await app.completeActivity(tokens[0], 'a')
    await app.completeActivity({ id: run.id }, 'b')
    expect([await job.result(), (await run.result()).toSorted()]).toEqual(['job', ['a', 'b']])
  })

  test('a completion may overtake the attempt that handed out its token, and scheduleToClose still applies', async () => {
    const eager = activity({
      name: 'eager',
      run: async (ctx) => (await app.completeActivity(ctx.token, 'early'), ctx.completeLater()),
    })
    const { register } = defineApproval({ timeouts: { scheduleToClose: 100 } })
    const { app } = await launch([eager, ...register])
    expect(await app.execute(eager)).toBe('early')
    expect(await errorOf(app.execute('approve'))).toMatchObject({ kind: 'scheduleToClose' })
  })
})
