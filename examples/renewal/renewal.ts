import { activity, workflow } from 'odradek'

export interface Subscription {
  id: string
  card: string
  cents: number
}

/** List it in `connect({ errors })`, so that it is still a `CardDeclined` when it comes back from history. */
export class CardDeclined extends Error {
  constructor(readonly reason: string) {
    super(`The card was declined: ${reason}`)
  }
}

export const chargeCard = activity({
  name: 'chargeCard',
  // An outage is worth retrying. A decline is an answer.
  retry: { nonRetryable: ['CardDeclined'] },
  run(ctx, { card }: Subscription) {
    if (card === 'expired') throw new CardDeclined('it has expired')
    // A payment provider would be given this key, so that a repeated attempt charges once.
    return { receipt: ctx.workflowIdempotencyKey }
  },
})

export const notify = activity({
  name: 'notify',
  run: (_ctx, { id, text }: { id: string; text: string }) => console.log(`to ${id}: ${text}`),
})

export const renew = workflow({
  name: 'renew',
  async run(ctx, subscription: Subscription) {
    const { id } = subscription
    try {
      await ctx.call(chargeCard, subscription)
    } catch (error) {
      if (!(error instanceof CardDeclined)) throw error
      await ctx.call(notify, { id, text: `Please update your card: ${error.reason}.` })
      return 'past due'
    }
    await ctx.call(notify, { id, text: 'Your subscription has been renewed.' })
    return 'renewed'
  },
})
