import { actor, workflow } from 'odradek'

function checkAmount(cents: number): number {
  if (Number.isSafeInteger(cents) && cents > 0) return cents
  throw new RangeError('An amount is a whole number of cents, above 0.')
}

/** Each key takes one call at a time, so two withdrawals never both see the same balance. */
export const account = actor({
  name: 'account',
  initial: () => ({ cents: 0 }),
  handlers: {
    balance: (ctx) => ctx.state.cents,
    deposit: (ctx, cents: number) => (ctx.state.cents += checkAmount(cents)),
    withdraw(ctx, cents: number) {
      ctx.state.cents -= checkAmount(cents)
      // A throw rolls the state back.
      if (ctx.state.cents < 0) throw new Error('Insufficient funds.')
      return ctx.state.cents
    },
  },
})

/** Each call takes effect once, and a crash between the two only delays the second. */
export const transfer = workflow({
  name: 'transfer',
  async run(ctx, { from, to, cents }: { from: string; to: string; cents: number }) {
    const [payer, payee] = [ctx.actor(account, from), ctx.actor(account, to)]
    await payer.withdraw(cents)
    await payee.deposit(cents)
  },
})
