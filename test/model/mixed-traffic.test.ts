import fc from 'fast-check'
import { actor, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { eventually, onEveryLog, range } from './stage.js'

const ledger = actor({
  name: 'ledger',
  initial: () => [],
  handlers: { book: (ctx, entry) => void ctx.state.push(entry), read: (ctx) => ctx.state },
})
const payment = workflow({ name: 'payment', run: (ctx, { key, id }) => ctx.actor(ledger, key).book(id) })
const wallet = workflow({
  name: 'wallet',
  async run(ctx, paid) {
    const before = paid.length
    const pay = async (id) => (await ctx.call(payment, { key: ctx.id, id }), paid.push(id), id)
    ctx.onSignal('pay', pay)
    ctx.onUpdate('pay', pay)
    ctx.onQuery('paid', () => paid)
    await ctx.condition(() => paid.length >= before + 3)
    return ctx.continueAsNew(paid)
  },
})

const message = fc.record({
  kind: fc.constantFrom('signal', 'update', 'signalWithStart'),
  isRepeated: fc.boolean(),
  isAwaited: fc.boolean(),
})

onEveryLog((launch) => {
  test('payments sent in every way, and again, to runs that keep rolling over are each booked once', async () => {
    const { app } = await launch([ledger, payment, wallet])
    async function drive(messages, index) {
      const run = await app.start(wallet, [], { id: `wallet-${index}` })
      function send(kind, id) {
        const options = { dedupeKey: `${id}` }
        if (kind === 'update') return run.update('pay', id, options)
        if (kind === 'signal') return run.signal('pay', id, options)
        return app.signalWithStart(wallet, [], 'pay', id, { id: run.id, ...options })
      }
      const sent = []
      for (const [id, { kind, isAwaited }] of messages.entries()) {
        sent.push(send(kind, id))
        if (isAwaited) await sent.at(-1)
      }
      for (const [id, { kind, isRepeated }] of messages.entries()) if (isRepeated) sent.push(send(kind, id))
      await Promise.all(sent)
      expect(await send('update', messages.length)).toBe(messages.length)
      const all = range(messages.length + 1)
      const sorted = (ids) => ids.toSorted((a, b) => a - b)
      await eventually(async () => sorted(await run.query('paid'))).toEqual(all)
      expect(sorted(await app.actor(ledger, run.id).read())).toEqual(all)
    }
    await Promise.all(
      fc.sample(fc.array(message, { minLength: 15, maxLength: 25 }), { seed: 7, numRuns: 6 }).map(drive),
    )
  })
})
