// The application: what becomes of an order. The other files stage the faults around it.
import { activity, signal, workflow } from 'odradek'
import { chargeAtBank } from './bank.js'

export interface Order {
  id: string
  amount: number
}

export const approved = signal<{ by: string }>('approved')

export const charge = activity({
  name: 'charge',
  // An activity runs at least once. The key, the same in every attempt, lets the bank tell a repeat.
  run: (ctx, order: Order) => chargeAtBank({ ...order, key: ctx.workflowIdempotencyKey }),
})

export const checkout = workflow({
  name: 'checkout',
  async run(ctx, { order, paidTopic }: { order: Order; paidTopic: string }) {
    const approval = await ctx.receive(approved, { timeout: '3d' })
    if (!approval) return 'expired'
    const receipt = await ctx.call(charge, order)
    await ctx.publish(paidTopic, { key: order.id, value: { order: order.id, receipt } })
    return `paid, ${receipt}`
  },
})

/** A record of the paid topic, or `null` for the end of the demonstration. */
export const paid = signal<{ order: string } | null>('paid')

/** Reads the paid topic back, as any consumer would see it. */
export const audit = workflow({
  name: 'audit',
  async run(ctx) {
    const orders = new Set<string>()
    let records = 0
    for (let record = await ctx.receive(paid); record; record = await ctx.receive(paid)) {
      records++
      orders.add(record.order)
    }
    return { records, orders: orders.size }
  },
})

export const runIdOf = (order: Order): string => `order:${order.id}`

export function toOrder(value: unknown): Order {
  const { id, amount } = (value ?? {}) as Record<string, unknown>
  if (!Number.isSafeInteger(id) && !(typeof id === 'string' && /^[^\p{Cc}\p{Cs}]{1,100}$/u.test(id))) {
    throw new Error('An order needs an "id": text of 1 to 100 characters, or a whole number.')
  }
  if (typeof amount !== 'number' || !(amount > 0 && amount < 1e12)) {
    throw new Error('An order needs an "amount": a number above 0, such as 12.5, with no quotes.')
  }
  return { id: String(id), amount }
}
