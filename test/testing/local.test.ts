import { activity, connect, ValidationError, workflow } from 'odradek'
import { local } from 'odradek/testing'
import { expect, onTestFinished, test } from 'vitest'

const quote = activity({ name: 'quote', run: () => 'real' })
const order = workflow({ name: 'order', run: (ctx) => ctx.sleep('30d').then(() => ctx.call(quote)) })

/** A program as it is deployed: a worker, and a client with a connection of its own. */
async function program() {
  const options = { domain: 'shop', partitions: 12, dataDir: 'unused' }
  await (await connect(options)).worker({ register: [order, quote] })
  return (await connect(options)).execute('order')
}

test('globally, the latest is in force until it is undone', async () => {
  onTestFinished(local({ mocks: { quote: () => 'outer' } }))
  const undo = local({ mocks: { quote: () => 'inner' } })
  const app = await connect()
  expect(await program()).toBe('inner')
  await undo()
  await expect(app.execute(order)).rejects.toThrow(/closed/)
  expect(await program()).toBe('outer')
})

test('for one function, it leaves connect alone outside', async () => {
  const inside = local({}, program)
  // A real connect refuses this before it opens anything, and the kit ignores it.
  await expect(connect({ dataDir: '' })).rejects.toThrow(ValidationError)
  expect(await inside).toBe('real')
})

test('concurrent uses do not mix, even where an activity connects', async () => {
  const nested = workflow({
    name: 'nested',
    async run(ctx) {
      await ctx.sleep('1d')
      return ctx.step('connect', async () => (await connect()).execute(quote))
    },
  })
  const names = ['a', 'b', 'c', 'd']
  const runOne = (name) =>
    local({ mocks: { quote: () => name } }, async () => (await connect()).execute(nested, undefined, { id: 'same' }))
  expect(await Promise.all(names.map(runOne))).toEqual(names)
})

test('runs outlast the app that started them', async () => {
  await local({ register: [order, quote] }, async () => {
    const first = await connect()
    await first.start(order, undefined, { id: 'kept' })
    await first.close()
    expect(await (await connect()).handle('kept').result()).toBe('real')
  })
})

test('a function that throws has its apps closed', async () => {
  let app
  const failing = async () => {
    app = await connect()
    throw new Error('failed')
  }
  await expect(local({}, failing)).rejects.toThrow('failed')
  await expect(app.execute(quote)).rejects.toThrow(/closed/)
})
