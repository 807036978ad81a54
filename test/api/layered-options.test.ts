import { activity, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, stage } from './stage.js'

const run = ({ attempt }) => Promise.reject(new Error(String(attempt)))
const attempts = (maxAttempts) => ({ retry: { maxAttempts } })
// Every case needs this delay too, so it shows that layers merge field by field.
const defaults = { retry: { maxAttempts: 2, initialDelay: 0 }, timeouts: { scheduleToClose: '20s' } }

const bare = activity({ name: 'bare', run })
const defined = activity({ name: 'defined', run, ...attempts(13) })
const registered = activity({ name: 'registered', run, ...attempts(13) })
const targets = { bare, defined, registered, name: 'registered', contract: activity({ name: 'bare', ...attempts(16) }) }
const caller = workflow({ name: 'caller', run: (ctx, { target, options }) => ctx.call(targets[target], 0, options) })
const stepper = workflow({ name: 'stepper', run: (ctx, options) => ctx.step('defined', run, options) })
const register = [bare, defined, [registered, attempts(14)], caller, stepper]

test('the call outranks the registration, then the definition, then the defaults', async () => {
  const { app } = await stage('embedded', { register }, { defaults })
  const count = async (promise) => (await errorOf(promise)).message
  for (const [target, options, expected] of [
    ['bare', undefined, '2'],
    ['defined', undefined, '13'],
    ['registered', undefined, '14'],
    ['name', undefined, '14'],
    ['registered', attempts(15), '15'],
    ['registered', { timeouts: { heartbeat: '1m' } }, '14'],
    ['contract', undefined, '16'],
  ]) {
    const asJob = await count(app.execute(targets[target], 0, options))
    const asStep = await count(app.execute(caller, { target, options }))
    expect({ target, asJob, asStep }).toEqual({ target, asJob: expected, asStep: expected })
  }
  // A closure has nothing to do with an activity of the same name.
  expect(await count(app.execute(stepper))).toBe('2')
  expect(await count(app.execute(stepper, attempts(3)))).toBe('3')
})
