import { signal, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { LOGS } from '../support/apps.js'
import { expectClockPast, stage } from './stage.js'

const item = signal('item')
const patient = workflow({
  name: 'patient',
  run: async (ctx, timeout) => (await ctx.receive(item, { timeout })) ?? 'expired',
})
const register = [patient]

describe.each(LOGS)('on %s', (log) => {
  test('a signal sent in time wins over a timeout that passed while no worker was up', async () => {
    const { app, site, restart } = await stage(log, { register })
    const runs = await Promise.all(Array.from({ length: 8 }, () => app.start(patient, '3s')))
    const deadline = Date.now() + 3000
    await restart({}, async () => {
      await Promise.all(runs.slice(0, 4).map((run) => run.signal(item, 'approved')))
      const record = ({ id }) => ({ key: id, value: 'approved', headers: { signal: 'item' } })
      await app.produce(site.own('signals'), runs.slice(4).map(record))
      await expectClockPast(deadline)
    })
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(Array(8).fill('approved'))
  })
})
