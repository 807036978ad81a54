import { activity, signal, workflow } from 'odradek'

export interface Order {
  id: string
  cents: number
}

declare const bank: {
  charge(order: Order, options: { key: string; signal: AbortSignal }): Promise<{ receipt: string }>
}

export const charge = activity({
  name: 'charge',
  retry: { maxAttempts: 5 },
  run: (ctx, order: Order) => bank.charge(order, { key: ctx.workflowIdempotencyKey, signal: ctx.abortSignal }),
})

export const approved = signal<{ by: string }>('approved')

export const checkout = workflow({
  name: 'checkout',
  async run(ctx, order: Order) {
    const approval = await ctx.receive(approved, { timeout: '3d' })
    if (!approval) return 'expired'
    const receipt = await ctx.call(charge, order)
    await ctx.publish('orders.paid', { key: order.id, value: receipt })
    return 'paid'
  },
})
