import { describe, expect, test } from 'vitest'
import { createSite, LOGS } from '../support/apps.js'
import { run } from '../support/processes.js'
import { errorOf } from './stage.js'

/** Runs `body` in a process of its own, with `app` connected, and gives what it prints. */
async function runProgram(log, body) {
  const { options } = await createSite(log)
  const program = `
    import { activity, connect, receiver, workflow } from 'odradek'
    import { pino } from 'pino'
    const app = await connect({ ...${JSON.stringify(options)}, logger: pino({}, { write() {} }) })
    ${body}`
  const env = { ...process.env, KAFKA_BROKERS: '' }
  return run(process.execPath, ['--input-type=module', '-e', program], { cwd: import.meta.dirname, env })
}

const CARELESS_RUN = `
  const careless = workflow({
    name: 'careless',
    async run(ctx) {
      const fail = (name) => ctx.step(name, () => { throw new Error(name) }, { retry: { maxAttempts: 1 } })
      const early = (async () => { await fail('early') })()
      fail('forgotten')
      Promise.reject(Object.freeze(new Error('frozen')))
      await ctx.step('leaky', () => { Promise.reject(Object.freeze(new Error('leaked'))) })
      await ctx.sleep(50)
      try { await early } catch (error) { return error.message }
    },
  })
  await app.worker({ register: [careless] })
  console.log(await app.execute(careless))`

test("a run's unhandled rejections end nothing, and reach no listener of the host's", async () => {
  expect(await runProgram('embedded', `${CARELESS_RUN}; await app.close()`)).toBe('early\n')
  const listening = `
    process.on('unhandledRejection', ({ message }) => console.log(message))
    process.on('warning', ({ name }) => console.log(name))
    ${CARELESS_RUN}
    Promise.reject(new Error('host'))
    await app.close()`
  expect(await runProgram('embedded', listening)).toBe('early\nhost\n')
})

test("the host's own unhandled rejection still ends the process", async () => {
  const { message } = await errorOf(runProgram('embedded', `${CARELESS_RUN}; Promise.reject(new Error('of the host'))`))
  expect(message).toMatch(/ended with 1\nearly\n[^]*Error: of the host\n/)
})

describe.each(LOGS)('on %s', (log) => {
  test('after close the process exits by itself, whatever was going on', async () => {
    const output = await runProgram(
      log,
      `
      const topic = 'source-' + crypto.randomUUID()
      let began
      const running = new Promise((resolve) => (began = resolve))
      const stuck = activity({ name: 'stuck', timeouts: { heartbeat: '1h' }, run: () => new Promise(began) })
      const busy = workflow({
        name: 'busy',
        run: (ctx) => Promise.all([ctx.sleep('1h'), ctx.publish(topic + '-missing', {}), ctx.call(stuck)]),
      })
      await app.createTopic(topic)
      const receivers = [receiver({ name: 'r', topic, from: 'beginning', start: busy })]
      await app.worker({ register: [busy, stuck], receivers, grace: 0 })
      const result = (await app.start(busy)).result({ timeout: '1h' }).catch(({ name }) => name)
      await running
      const starting = app.worker({ queue: 'other' }).catch(({ name }) => name)
      await Promise.all([app.close(), app.close()])
      console.log(await result, await starting)`,
    )
    expect(output).toBe('CancelledError CancelledError\n')
  })
})
