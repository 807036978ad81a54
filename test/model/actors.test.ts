import { actor, AlreadyStartedError, NotFoundError, TerminatedError, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, eventually, expectWaits, onEveryLog, range } from './stage.js'

const account = actor({
  name: 'account',
  initial: () => ({ balance: 0 }),
  handlers: {
    deposit: (ctx, amount) => (ctx.state.balance += amount),
    read: (ctx) => [ctx.key, ctx.state.balance],
    async slowDeposit(ctx, amount) {
      const { balance } = ctx.state
      const booked = await ctx.step('book', () => amount)
      return (ctx.state = { balance: balance + booked }).balance
    },
    key: (ctx) => ctx.step('key', (step) => step.workflowIdempotencyKey),
    async transfer(ctx, { to, amount }) {
      if ((ctx.state.balance -= amount) < 0) throw new RangeError('overdrawn')
      await ctx.actor(account, to).deposit(amount)
    },
    async awaitDeposit(ctx) {
      ctx.state.balance += 1000
      const amount = await ctx.receive('amount')
      return (ctx.state.balance += amount - 1000)
    },
    crash: (ctx) => (ctx.state.balance += 1000).no.such,
    spoil: (ctx) => void (ctx.state.callback = () => {}),
    audit: (ctx, topic) => void ctx.publish(topic, { value: ++ctx.state.balance }),
    doubled: async (ctx) => (ctx.state.balance = await ctx.call('double', ctx.state.balance)),
  },
})

onEveryLog((launch) => {
  test('calls to a key run one at a time in the order sent, and keys are apart', async () => {
    const { app } = await launch([account])
    const a = app.actor(account, 'a')
    const calls = range(20).map((index) => (index % 2 ? a.deposit(1) : a.slowDeposit(1)))
    expect(await Promise.all(calls)).toEqual(range(20, 1))
    expect(await app.actor(account, 'b/c').read()).toEqual(['b/c', 0])
    expect(new Set([await a.key(), await a.key(), await app.actor(account, 'b').key()]).size).toBe(3)
  })

  test('any throw fails that call alone and rolls the state back', async () => {
    const { app } = await launch([account])
    const a = app.actor(account, 'a')
    const stale = app.actor(actor({ name: 'account', initial: () => 0, handlers: { gone() {} } }), 'a')
    const calls = [a.deposit(5), a.transfer({ to: 'b', amount: 6 }), a.crash(), a.spoil(), stale.gone()]
    calls.push(a.transfer({ to: 'a', amount: 1 }), a.read())
    const outcomes = await Promise.all(calls.map((call) => call.catch(({ name }) => name)))
    const refused = range(3).map(() => 'ValidationError')
    expect(outcomes).toEqual([5, 'RangeError', 'TypeError', ...refused, ['a', 5]])
  })

  test('actors and workflows call each other, and publish, exactly once', async () => {
    const double = workflow({ name: 'double', run: (_, value) => 2 * value })
    const payroll = workflow({
      name: 'payroll',
      async run(ctx) {
        const firm = ctx.actor(account, 'firm')
        await firm.deposit(10)
        const paid = await Promise.allSettled(range(4).map(() => firm.transfer({ to: 'worker', amount: 3 })))
        const worker = ctx.actor(account, 'worker')
        return [paid.map(({ reason }) => reason?.message), await worker.doubled(), await worker.doubled()]
      },
    })
    const { app, site, records } = await launch([account, payroll, double])
    expect(await app.execute(payroll)).toEqual([[undefined, undefined, undefined, 'overdrawn'], 18, 36])
    const topic = site.topic('audit')
    await app.createTopic(topic)
    await Promise.all(range(3).map(() => app.actor(account, 'firm').audit(topic)))
    expect((await records(topic)).map(({ value }) => String(value))).toEqual(['2', '3', '4'])
  })

  test('a dedupe key gives the first outcome, while it runs and many snapshots later', async () => {
    const { app, restart } = await launch([account])
    const a = app.actor(account, 'a')
    const repeat = () => a.slowDeposit(5, { dedupeKey: 'k' })
    expect(await Promise.all([repeat(), repeat()])).toEqual([5, 5])
    for (const index of range(10)) await a.deposit(1, { dedupeKey: `other ${index}` })
    await restart()
    expect([await repeat(), await a.deposit(1, { dedupeKey: 'other 0' }), await a.read()]).toEqual([5, 6, ['a', 15]])
  })

  test('signals wait for the call that reads them, even from before the first call', async () => {
    const { app } = await launch([account])
    const [a, handle] = [app.actor(account, 'a'), app.handle(account, 'a')]
    await handle.signal('amount', 1)
    await a.read()
    await handle.signal('amount', 10)
    const calls = range(3).map(() => a.awaitDeposit())
    await expectWaits(handle, 'signal amount')
    await handle.signal('amount', 100)
    expect(await Promise.all(calls)).toEqual([1, 11, 111])
  })

  test.each(['terminate', 'cancel'])('%s ends a stuck call, rolls it back and frees the key', async (verb) => {
    const { app } = await launch([account])
    const [a, handle] = [app.actor(account, 'a'), app.handle(account, 'a')]
    const [stuck, next] = [errorOf(a.awaitDeposit()), a.slowDeposit(1)]
    await expectWaits(handle, 'signal amount')
    expect(await errorOf(handle.delete())).toBeInstanceOf(ValidationError)
    await handle[verb]()
    expect((await stuck).name).toBe(verb === 'cancel' ? 'CancelledError' : TerminatedError.name)
    expect(await next).toBe(1)
    await handle[verb]()
    expect(await a.slowDeposit(1)).toBe(2)
  })

  test('delete erases the state, and until then the id is no use to a workflow', async () => {
    const { app, liveKeys } = await launch([account])
    const [a, handle] = [app.actor(account, 'a'), app.handle(account, 'a')]
    await a.deposit(5)
    expect(await handle.describe()).toMatchObject({ id: 'account/a', kind: 'actor' })
    expect(await errorOf(app.start('flow', 1, { id: handle.id }))).toBeInstanceOf(AlreadyStartedError)
    await handle.delete()
    expect(await errorOf(handle.describe())).toBeInstanceOf(NotFoundError)
    await eventually(async () => (await liveKeys('history')).filter((key) => key.startsWith('chunk'))).toEqual([])
    expect(await a.deposit(1)).toBe(1)
  })

  test('a hot key loses no call, and keeps a few records however many it has taken', async () => {
    const { app, site, liveKeys } = await launch([account])
    const clients = [app, await site.connect()].map((each) => each.actor(account, 'hot'))
    const balances = await Promise.all(range(1000).map((index) => clients[index % 2].deposit(1)))
    expect(balances.toSorted((a, b) => a - b)).toEqual(range(1000, 1))
    for (const _ of range(20)) await Promise.all(clients.map((client) => client.deposit(1)))
    expect((await app.handle(account, 'hot').history()).length).toBeLessThan(5)
    await eventually(async () => (await liveKeys('history')).length).toBeLessThan(15)
    expect(await liveKeys('closed')).toEqual([])
  })
})
