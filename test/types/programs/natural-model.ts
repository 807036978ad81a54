import { activity, actor, workflow, type App } from 'odradek'
import { expectTypeOf } from 'vitest'
import { z } from 'zod'
import { account, balance, billing, changePlan, invoice, tip, topUp, usage } from './billing.js'
import { charge } from './shop.js'

declare const app: App

const run = await app.start(billing, { customer: 'a' }, { delay: '1h', attributes: { plan: 'gold' } })
expectTypeOf(await run.result()).toEqualTypeOf<number>()
expectTypeOf(await run.query(balance)).toEqualTypeOf<number>()
expectTypeOf(await run.query(invoice, 'a', { timeout: '1s' })).toEqualTypeOf<{ cents: number }>()
expectTypeOf(await run.update(changePlan, { plan: 'gold' }, { dedupeKey: 'a' })).toEqualTypeOf<boolean>()
await run.query('byName', 1)
await run.update('byName')
await run.signal(tip, '5')
await run.update(topUp, '5')
await run.reset({ to: 3 })
expectTypeOf(
  await (await app.signalWithStart(billing, { customer: 'a' }, usage, { units: 1 }, { id: 'a' })).result(),
).toEqualTypeOf<number>()
await app.signalWithStart(billing, { customer: 'a' }, tip, '5', { id: 'a' })

expectTypeOf(await app.actor(account, 'a').deposit(1, { dedupeKey: 'a' })).toEqualTypeOf<number>()
expectTypeOf(await app.actor(account, 'a').owner()).toEqualTypeOf<string>()
await app.handle(account, 'a').terminate()

const approve = activity({ name: 'approve', output: z.object({ by: z.string() }), run: (ctx) => ctx.completeLater() })
const vote = activity({ name: 'vote', run: (ctx) => ctx.completeLater<boolean>() })
const parse = activity({ name: 'parse', output: z.string().transform(Number), run: () => '1' })
const quote = workflow({ name: 'quote', input: z.string(), output: z.number() })
const countdown = workflow({
  name: 'countdown',
  run: async (ctx, left: number) => (left > 0 ? ctx.continueAsNew(left - 1) : 'done'),
})
expectTypeOf(await app.execute(countdown, 3)).toEqualTypeOf<string>()

const parent = workflow({
  name: 'parent',
  async run(ctx) {
    const child = await ctx.start(billing, { customer: 'a' }, { parentClose: 'abandon', timeouts: { run: '1d' } })
    await child.signal(usage, { units: 1 })
    expectTypeOf(await child.result({ abortSignal: new AbortController().signal })).toEqualTypeOf<number>()
    expectTypeOf(await ctx.handle(billing, 'a').query(balance)).toEqualTypeOf<number>()
    expectTypeOf(await (await ctx.start(charge, { id: 'a', cents: 1 })).result()).toEqualTypeOf<{ receipt: string }>()
    expectTypeOf(await ctx.actor(account, 'a').deposit(1)).toEqualTypeOf<number>()
    expectTypeOf(await ctx.receive(tip)).toEqualTypeOf<number>()
    expectTypeOf(await ctx.call(approve)).toEqualTypeOf<{ by: string }>()
    expectTypeOf(await ctx.call(vote)).toEqualTypeOf<boolean>()
    expectTypeOf(await ctx.call(parse)).toEqualTypeOf<number>()
    expectTypeOf(await ctx.call(quote, 'a')).toEqualTypeOf<number>()
  },
})

const wallet = actor({
  name: 'wallet',
  initial: (): string[] => [],
  handlers: { pay: async (ctx, to: string) => ctx.state.push(to) + (await ctx.actor(account, to).deposit(1)) },
})

await app.worker({ register: [parent, account, wallet, [billing, { timeouts: { run: '1d' } }]] })
