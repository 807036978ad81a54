import { activity, query, signal, update, workflow, type WorkflowContext } from 'odradek'
import { addMonths, PLANS, priceOf, type Plan } from './tariff.js'

/** All that one run hands on to the next. */
export interface Account {
  plan: Plan
  since: Date
  monthsBilled: number
  /** Used since the last invoice. */
  units: number
  isEnding: boolean
}

export interface Invoice {
  month: number
  cents: number
}

export const newAccount = (plan: Plan, since: Date): Account => ({
  plan,
  since,
  monthsBilled: 0,
  units: 0,
  isEnding: false,
})

export const used = signal<number>('used')
export const ended = signal<void>('ended')
export const changePlan = update<Plan, Plan>('changePlan')
export const balance = query<{ accruedCents: number; overdueCents: number }>('balance')

export const charge = activity({
  name: 'charge',
  run(_ctx, { month, cents }: Invoice): 'paid' | 'declined' {
    console.log(`charged ${cents} cents for month ${month}`)
    return 'paid'
  },
})

export const remind = activity({
  name: 'remind',
  run: (_ctx, { month }: Invoice) => console.log(`sent a reminder about month ${month}`),
})

const DUNNING_WAITS = ['3d', '5d', '7d']

async function collect(ctx: WorkflowContext<Account>, invoice: Invoice): Promise<boolean> {
  for (const wait of DUNNING_WAITS) {
    if ((await ctx.call(charge, invoice)) === 'paid') return true
    await ctx.call(remind, invoice)
    await ctx.sleep(wait)
  }
  return (await ctx.call(charge, invoice)) === 'paid'
}

export const billing = workflow({
  name: 'billing',
  async run(ctx, account: Account): Promise<'ended' | 'suspended'> {
    let overdueCents = 0
    ctx.onSignal(used, (units) => (account.units += units))
    ctx.onSignal(ended, () => (account.isEnding = true))
    ctx.onQuery(balance, () => ({ accruedCents: priceOf(account.plan, account.units), overdueCents }))
    ctx.onUpdate(changePlan, (plan) => (account.plan = plan), {
      validate(plan) {
        if (!Object.hasOwn(PLANS, plan)) throw new Error(`There is no plan "${plan}".`)
        if (overdueCents > 0) throw new Error('The plan cannot change while an invoice is unpaid.')
      },
    })

    do {
      // Counted from the first day, so that the time spent on dunning does not shift the next month.
      const timeout = addMonths(account.since, account.monthsBilled + 1).getTime() - Date.now()
      const isCutShort = await ctx.condition(() => account.isEnding || ctx.shouldContinueAsNew, { timeout })
      if (isCutShort && !account.isEnding) break

      const isLast = account.isEnding
      const invoice = { month: ++account.monthsBilled, cents: priceOf(account.plan, account.units) }
      account.units = 0
      overdueCents = invoice.cents
      if (!(await collect(ctx, invoice))) return 'suspended'
      overdueCents = 0
      await ctx.publish('invoices.paid', { key: ctx.id, value: invoice })
      if (isLast) return 'ended'
    } while (account.monthsBilled % 12 !== 0)

    // Each year, or sooner under heavy use, the history starts afresh. The id stays, and no signal is lost.
    return ctx.continueAsNew(account)
  },
})
