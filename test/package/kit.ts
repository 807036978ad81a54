// Copied into a project that has installed the package, and there type-checked and run.
import { activity, connect, workflow } from 'odradek'
import { executeLocally, local, replay, testApp, type TestApp } from 'odradek/testing'

const charge = activity({ name: 'charge', run: (_ctx, cents: number) => `real ${cents}` })
const trial = workflow({
  name: 'trial',
  async run(ctx, cents: number) {
    await ctx.sleep('30d')
    const receipt = await ctx.call(charge, cents)
    await ctx.publish('receipts', { value: receipt })
    return receipt
  },
})

const mocked: string = await executeLocally(trial, 42, { mocks: { charge: (_ctx, cents) => `mocked ${cents}` } })
console.log(mocked)

const app: TestApp = await testApp({ register: [trial, charge], now: 0 })
const run = await app.start(trial, 42)
await app.advance('30d')
await replay(trial, await run.history())
const [record] = await app.published<string>('receipts')
console.log(`${record?.value} after ${app.now().getTime() / 86_400_000} days`)
await app.close()

await local({}, async () => (await connect()).execute(trial, 42))

// @ts-expect-error The input is a number.
export const mistake = () => executeLocally(trial, '42')
