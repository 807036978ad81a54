import { activity, connect, receiver, signal, workflow, type Handle, type SourceRecord } from 'odradek'
import { expectTypeOf } from 'vitest'
import { approved, charge, checkout, type Order } from './shop.js'

class Declined extends Error {
  constructor(readonly code: number) {
    super('Declined')
  }
}

const order = { id: 'a', cents: 1 }
const app = await connect({ kafka: { brokers: ['localhost:9092'] }, domain: 'shop', errors: [Declined] })

const ping = activity({ name: 'ping', run: () => 1 })
const tidy = activity({ name: 'tidy', async run(_ctx, _input: void) {} })
const contract = workflow<Order, boolean>({ name: 'elsewhere', queue: 'other' })
const go = signal<void>('go')

const everything = workflow({
  name: 'everything',
  async run(ctx) {
    await Promise.all([ctx.call(tidy), ctx.receive(go), ctx.sleep(new Date())])
    expectTypeOf(await ctx.call(ping)).toEqualTypeOf<number>()
    expectTypeOf(await ctx.call<string>('byName', 1, { key: 'a' })).toEqualTypeOf<string>()
    expectTypeOf(await ctx.step('rate', async ({ attempt }) => attempt)).toEqualTypeOf<number>()
    expectTypeOf(await ctx.receive(approved)).toEqualTypeOf<{ by: string }>()
    expectTypeOf(await Promise.race([ctx.receive(approved), ctx.call(ping)])).toEqualTypeOf<{ by: string } | number>()
    return ctx.call(charge, order, { timeouts: { startToClose: '1m' } })
  },
})

export const outcome: 'expired' | 'paid' = await app.execute(checkout, order)
expectTypeOf(await app.execute(everything)).toEqualTypeOf<{ receipt: string }>()
expectTypeOf(await app.execute(contract, order)).toEqualTypeOf<boolean>()
expectTypeOf(await (await app.start(ping, undefined, { id: 'a' })).result()).toEqualTypeOf<number>()
expectTypeOf(app.handle(checkout, 'a')).toEqualTypeOf<Handle<'expired' | 'paid'>>()
await app.enqueue(tidy)
await app.handle('a').signal(go)
await app.handle('a').signal('byName')
await app.handle('a').signal('byName', { any: 'value' })
await app.handle('a').signal(approved, { by: 'finance' })

const source = { name: 'orders', topic: 'orders', from: 'beginning' } as const
await app.worker({
  register: [checkout, everything, ping, tidy, [charge, { retry: { maxAttempts: 2 } }]],
  receivers: [
    receiver({ ...source, start: checkout }),
    receiver({ ...source, start: 'checkout', id: ({ offset }) => offset }),
    receiver({
      ...source,
      start: checkout,
      id: ({ value }) => value.id,
      filter: async ({ value }) => value.cents > 0,
      options: () => ({ ifClosed: 'allow' }),
    }),
    receiver({ ...source, start: checkout, input: ({ value }: SourceRecord<{ order: Order }>) => value.order }),
    receiver({ ...source, start: checkout, format: 'text', input: ({ value }) => ({ id: value.trim(), cents: 1 }) }),
    receiver({
      ...source,
      start: charge,
      format: 'bytes',
      input: ({ value }) => ({ id: '', cents: value.readInt8() }),
    }),
    receiver({ ...source, start: ping, format: 'text', filter: ({ value }) => value.startsWith('a') }),
    receiver({ ...source, signal: approved, id: ({ value }) => value.by }),
  ],
})
