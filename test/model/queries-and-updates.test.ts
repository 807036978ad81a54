import { activity, CancelledError, NotFoundError, query, update, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, eventually, expectWaits, gate, onEveryLog, range } from './stage.js'

const balance = query<number, number | undefined>('balance')
const deposit = update('deposit')

function defineAccount({ book = (_amount): unknown => undefined, onValidate = () => {} } = {}) {
  return workflow({
    name: 'account',
    async run(ctx) {
      let total = 0
      ctx.onQuery(balance, (scale = 1) => scale * total)
      ctx.onQuery('meddle', () => ctx.sleep(1))
      ctx.onSignal('add', (amount) => (total += amount))
      const validate = (amount) => {
        onValidate()
        if (total + amount < 0) throw new RangeError('overdrawn')
      }
      const run = async (amount) => {
        await ctx.step('book', () => book(amount), { retry: { maxAttempts: 1 } })
        return (total += amount)
      }
      ctx.onUpdate(deposit, run, { validate })
      ctx.onUpdate('take', (amount) => (total -= amount), { validate: (amount: number) => validate(-amount) })
      await ctx.receive('close')
      return total
    },
  })
}

onEveryLog((launch) => {
  test('a query sees every signal sent before it, also once the run has closed and left history', async () => {
    const { app, liveKeys } = await launch([defineAccount()])
    const [run, terminated] = await Promise.all([app.start('account'), app.start('account')])
    for (const count of range(3, 1)) {
      void run.signal('add', 1)
      expect(await run.query(balance, 10)).toBe(10 * count)
    }
    await Promise.all([run.signal('close'), terminated.signal('add', 4), terminated.terminate()])
    await eventually(async () => (await liveKeys('history')).filter((key) => key.startsWith('chunk'))).toEqual([])
    expect([await run.query(balance), await terminated.query(balance)]).toEqual([3, 4])
    expect(await errorOf(run.update(deposit, 1))).toBeInstanceOf(NotFoundError)
  })

  test('an unknown name, a rejected update and a query that acts are errors, and leave nothing in history', async () => {
    const { app } = await launch([defineAccount()])
    const run = await app.start('account')
    await expectWaits(run, 'signal close')
    const before = await run.history()
    for (const refused of [() => run.query('nope'), () => run.update('nope'), () => run.query('meddle')])
      expect(await errorOf(refused())).toBeInstanceOf(ValidationError)
    expect(await errorOf(run.update(deposit, -1))).toMatchObject({ name: 'RangeError', message: 'overdrawn' })
    expect(await errorOf(app.handle('nobody').update(deposit, 1))).toBeInstanceOf(NotFoundError)
    expect(await errorOf(app.handle('nobody').query(balance))).toBeInstanceOf(NotFoundError)
    expect(await run.history()).toEqual(before)
  })

  test('each validator sees the updates before it, so concurrent ones cannot overdraw', async () => {
    const { app } = await launch([defineAccount()])
    const run = await app.start('account')
    await run.signal('add', 3)
    const outcomes = await Promise.all(range(5).map(() => run.update('take', 1).catch(({ message }) => message)))
    expect(outcomes).toEqual([2, 1, 0, 'overdrawn', 'overdrawn'])
  })

  test("with no worker the caller's deadline applies, and the update takes effect once", async () => {
    const { app, restart } = await launch([defineAccount()])
    const run = await app.start('account')
    await restart({}, async () => {
      const asked = [run.query(balance, 1, { timeout: 50 }), run.update(deposit, 5, { timeout: 50, dedupeKey: 'k' })]
      const timedOut = { name: 'TimeoutError', kind: 'wait' }
      expect(await Promise.all(asked.map(errorOf))).toMatchObject([timedOut, timedOut])
    })
    expect([await run.update(deposit, 5, { dedupeKey: 'k' }), await run.query(balance)]).toEqual([5, 5])
  })

  test('an update in progress survives a restart, and replay does not validate it again', async () => {
    const { open, opened } = gate()
    let validations = 0
    const { app, restart } = await launch([defineAccount({ book: () => opened, onValidate: () => validations++ })])
    const run = await app.start('account')
    const updates = range(2).map(() => run.update(deposit, 5, { dedupeKey: 'k' }))
    await expectWaits(run, 'signal close', 'activity book')
    const before = validations
    await restart()
    open()
    expect(await Promise.all(updates)).toEqual([5, 5])
    await run.signal('close')
    expect([await run.result(), await run.update(deposit, 5, { dedupeKey: 'k' }), validations]).toEqual([5, 5, before])
  })

  test("a handler's error fails its update alone, and one that is unfinished at the close is cancelled", async () => {
    const book = (amount) => (amount === 1 ? Promise.reject(new Error('ledger down')) : new Promise(() => {}))
    const { app } = await launch([defineAccount({ book })])
    const run = await app.start('account')
    expect((await errorOf(run.update(deposit, 1))).message).toBe('ledger down')
    const unfinished = errorOf(run.update(deposit, 2))
    await run.signal('close')
    expect([await run.result(), await unfinished]).toEqual([0, expect.any(CancelledError)])
  })

  test('an update that lets the run return still gets its result', async () => {
    const closing = workflow({
      name: 'closing',
      run: (ctx) =>
        new Promise((resolve) => {
          ctx.onUpdate('finish', async () => {
            resolve('closed')
            return 'receipt'
          })
        }),
    })
    const { app } = await launch([closing])
    const run = await app.start(closing)
    expect([await run.update('finish'), await run.result()]).toEqual(['receipt', 'closed'])
  })

  test('an activity can update and query its own workflow', async () => {
    const report = activity({
      name: 'report',
      run: async ({ id }) => [await app.handle(id).update('progress', 50), await app.handle(id).query('progress')],
    })
    const reporting = workflow({
      name: 'reporting',
      run(ctx) {
        let progress = 0
        ctx.onUpdate('progress', (value) => (progress = value) + 1)
        ctx.onQuery('progress', () => progress)
        return ctx.call(report)
      },
    })
    const { app } = await launch([reporting, report])
    expect(await app.execute(reporting)).toEqual([51, 50])
  })
})
