import { workflow } from 'odradek'
import { describe, expect, onTestFinished, test } from 'vitest'
import { LOGS } from '../support/apps.js'
import { errorOf, eventsOf, expectClockPast, expectWaits, stage } from './stage.js'

const nap = workflow({
  name: 'nap',
  async run(ctx, until) {
    const began = Date.now()
    await ctx.sleep(until)
    return Date.now() - began
  },
})
const register = [nap]

test('a sleep never ends early, and one in the past ends at once', async () => {
  const { app } = await stage('embedded', { register })
  expect(await app.execute(nap, 120)).toBeGreaterThanOrEqual(120)
  expect(await app.execute(nap, '0.1s')).toBeGreaterThanOrEqual(100)
  const date = new Date(Date.now() + 150)
  await app.execute(nap, date)
  expect(Date.now()).toBeGreaterThanOrEqual(date.getTime())
  for (const past of [0, -1, 0.5, new Date(0)]) expect(await app.execute(nap, past)).toBeGreaterThanOrEqual(0)
})

test('what is no duration fails the run', async () => {
  const { app } = await stage('embedded', { register })
  for (const bad of [NaN, Infinity, '5', 'soon', '-1s', undefined, null, 5n, new Date(NaN)]) {
    const error = await errorOf(app.execute(nap, bad))
    expect(error).toMatchObject({ name: 'ValidationError', message: expect.stringContaining('ctx.sleep') })
  }
})

describe.each(LOGS)('on %s', (log) => {
  test("sleeps beyond Node's longest timer neither fire nor warn, and keep their deadline", async () => {
    const warnings = []
    const onWarning = ({ name }) => warnings.push(name)
    process.on('warning', onWarning)
    onTestFinished(() => void process.off('warning', onWarning))
    const { app, restart } = await stage(log, { register })
    const lastDate = new Date(8.64e15)
    const [month, forever] = [await app.start(nap, '30d'), await app.start(nap, lastDate)]
    await restart()
    await Promise.all(Array.from({ length: 6 }, () => app.execute(nap, 300)))
    const { startedAt, waitingOn } = await month.describe()
    expect(waitingOn).toMatchObject([{ kind: 'timer', until: new Date(startedAt.getTime() + 30 * 86_400_000) }])
    expect((await forever.describe()).waitingOn).toMatchObject([{ until: lastDate }])
    expect(warnings).not.toContain('TimeoutOverflowWarning')
  })

  test('sleeps that fall due while no worker is up fire once, the shorter first', async () => {
    const racing = workflow({
      name: 'racing',
      run: (ctx) => Promise.race([ctx.sleep(900).then(() => 'long'), ctx.sleep(800).then(() => 'short')]),
    })
    const { app, restart } = await stage(log, { register: [racing, nap] })
    const month = await app.start(nap, '30d')
    const [race, single] = await Promise.all([app.start(racing), app.start(nap, 800)])
    await restart({}, () => expectClockPast(Date.now() + 900))
    expect(await race.result()).toBe('short')
    expect(await single.result()).toBeGreaterThanOrEqual(800)
    expect(await eventsOf(single, 'timerFired')).toHaveLength(1)
    await expectWaits(month, 'timer sleep')
  })
})
