import { replay } from 'odradek/testing'
import { expect, test } from 'vitest'
import { balance, billing, changePlan, ended, newAccount, used } from '../../examples/billing/billing.js'
import { DAY, elapsedOn, open } from '../testing/open.js'

/** A customer since 31 January, whose card is declined while `card.isGood` is false. */
async function subscribe() {
  const card = { isGood: true }
  const reminders = []
  const app = await open({
    mocks: { charge: () => (card.isGood ? 'paid' : 'declined'), remind: (_, { month }) => void reminders.push(month) },
  })
  const customer = await app.start(billing, newAccount('basic', app.now()), { id: 'customer-1' })
  const invoices = () => app.published('invoices.paid').map(({ value }) => value)
  return { app, customer, card, reminders, invoices }
}

test('a year of billing', async () => {
  const { app, customer, card, reminders, invoices } = await subscribe()
  const monthDays = [28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31]
  for (const [index, days] of monthDays.entries()) {
    const month = index + 1
    await customer.signal(used, 100)
    if (month === 7) await customer.update(changePlan, 'pro')
    await app.advance('5d')
    card.isGood = month !== 3
    await app.advance((days - 5) * DAY)
    card.isGood = true
  }

  const expected = monthDays.map((_, index) => ({ month: index + 1, cents: index < 6 ? 1500 : 4200 }))
  expect(invoices()).toEqual(expected)
  expect(reminders).toEqual([3])
  const history = await customer.history()
  expect(history[0].runId).not.toBe(customer.runId)
  expect(history[0].at).toBe('2031-01-31T00:00:00.000Z')
  expect(await customer.query(balance)).toEqual({ accruedCents: 4000, overdueCents: 0 })
})

test('it lives for years, and ends with a last invoice', async () => {
  const { app, customer, invoices } = await subscribe()
  await app.advance(`${5 * 365 + 10}d`)
  await app.restart()
  await customer.signal(used, 10)
  await customer.signal(ended)
  expect(await customer.result()).toBe('ended')
  expect(invoices()).toHaveLength(61)
  expect(invoices().at(-1)).toEqual({ month: 61, cents: 1050 })
  await replay(billing, await customer.history())
})

test('dunning refuses a change of plan, and suspends after three reminders', async () => {
  const { app, customer, card, reminders, invoices } = await subscribe()
  card.isGood = false
  await app.advance('29d')
  expect(await customer.query(balance)).toEqual({ accruedCents: 1000, overdueCents: 1000 })
  await expect(customer.update(changePlan, 'pro')).rejects.toThrow('while an invoice is unpaid')
  expect(await customer.result()).toBe('suspended')
  expect([reminders, invoices(), elapsedOn(app)]).toEqual([[1, 1, 1], [], (28 + 15) * DAY])
})

test('heavy use rolls the run over within a month, and loses no unit', async () => {
  const { app, customer, invoices } = await subscribe()
  for (let batch = 0; batch < 12; batch++)
    await Promise.all(Array.from({ length: 500 }, () => customer.signal(used, 1)))
  await app.advance('28d')
  expect(invoices()).toEqual([{ month: 1, cents: 1000 + 6000 * 5 }])
  expect((await customer.describe()).runId).not.toBe(customer.runId)
})
