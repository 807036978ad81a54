import { actor, query, signal, update, workflow } from 'odradek'
import { z } from 'zod'

export const usage = signal('usage', z.object({ units: z.number() }))
export const tip = signal('tip', z.string().transform(Number))
export const balance = query<number>('balance')
export const invoice = query<{ cents: number }, string>('invoice')
export const changePlan = update<boolean, { plan: string }>('changePlan')
export const topUp = update('topUp', z.string().transform(Number))

export const billing = workflow({
  name: 'billing',
  input: z.object({ customer: z.string(), month: z.number().default(1) }),
  async run(ctx, { customer, month }) {
    let units = 0
    ctx.onSignal(usage, (used) => (units += used.units))
    ctx.onSignal(tip, (cents) => (units += cents))
    ctx.onQuery(balance, () => units)
    ctx.onQuery(invoice, (id) => ({ cents: id.length }))
    ctx.onUpdate(changePlan, async ({ plan }) => plan === 'gold', { validate: ({ plan }) => plan.length })
    ctx.onUpdate(topUp, (cents) => (units -= cents))
    if (await ctx.condition(() => units < 0, { timeout: '30d' })) return units
    return ctx.continueAsNew({ customer, month: month + 1 })
  },
})

export const account = actor({
  name: 'account',
  initial: () => ({ balance: 0 }),
  handlers: {
    deposit: (ctx, cents: number) => (ctx.state.balance += cents),
    owner: async (ctx) => ctx.key,
  },
})
