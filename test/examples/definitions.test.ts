import { CancelledError } from 'odradek'
import { executeLocally, replay } from 'odradek/testing'
import { describe, expect, test } from 'vitest'
import { account, transfer } from '../../examples/account/account.js'
import { askApprovalAt, claimExpense } from '../../examples/approval/approval.js'
import { greet } from '../../examples/hello/hello.js'
import { CardDeclined, renew } from '../../examples/renewal/renewal.js'
import { bookTrip, confirmed } from '../../examples/trip/trip.js'
import { DAY, elapsedOn, open } from '../testing/open.js'

test('hello greets', async () => {
  expect(await executeLocally(greet, 'world')).toBe('Hello, world!')
})

describe('renewal', () => {
  const subscription = { id: 'subscription-1', card: 'expired', cents: 900 }

  test('tells the customer of a declined card, with no retry', async () => {
    const notices = []
    const app = await open({ errors: [CardDeclined], mocks: { notify: (_, { text }) => void notices.push(text) } })
    const run = await app.start(renew, subscription)
    expect(await run.result()).toBe('past due')
    expect(notices).toEqual(['Please update your card: it has expired.'])
    expect(elapsedOn(app)).toBe(0)
    await replay(renew, await run.history(), { errors: [CardDeclined] })
  })

  test('outlasts an outage of the provider', async () => {
    const chargeCard = ({ attempt }) => (attempt < 5 ? Promise.reject(new Error('unavailable')) : { receipt: 'r' })
    expect(await executeLocally(renew, subscription, { mocks: { chargeCard, notify() {} } })).toBe('renewed')
  })
})

describe('trip', () => {
  async function book(reserve = (_ctx, _booking) => {}) {
    const released = []
    const app = await open({ mocks: { reserve, release: (_, { part }) => void released.push(part) } })
    return { app, released, trip: await app.start(bookTrip, 'Lisbon') }
  }

  test('keeps its reservations once confirmed', async () => {
    const { trip, released } = await book()
    await trip.signal(confirmed, { by: 'the traveller' })
    expect(await trip.result()).toBe('booked for Lisbon')
    expect(released).toEqual([])
  })

  test('releases them, last first, if nobody confirms', async () => {
    const { app, trip, released } = await book()
    await expect(trip.result()).rejects.toThrow('Not confirmed within a day.')
    expect(released).toEqual(['car', 'hotel', 'flight'])
    expect(elapsedOn(app)).toBe(DAY)
  })

  test('releases only what it had begun when it is cancelled', async () => {
    const { app, trip, released } = await book((_, { part }) => {
      if (part === 'hotel') throw new Error('unavailable')
    })
    await app.advance('1s')
    await trip.cancel()
    await expect(trip.result()).rejects.toThrow(CancelledError)
    expect(released).toEqual(['hotel', 'flight'])
  })
})

describe('approval', () => {
  async function claim() {
    const requests = []
    const app = await open({ register: [claimExpense, askApprovalAt({ submit: (each) => void requests.push(each) })] })
    const run = await app.start(claimExpense, { item: 'a keyboard', cents: 8000 })
    await app.advance('2d')
    return { app, run, requests }
  }

  test('takes an answer that comes days later', async () => {
    const { app, run, requests } = await claim()
    expect(requests).toHaveLength(1)
    await app.completeActivity(requests[0].token, { approved: false })
    expect(await run.result()).toBe('refused')
  })

  test('gives up after three days', async () => {
    const { app, run } = await claim()
    expect(await run.result()).toBe('unanswered')
    expect(elapsedOn(app)).toBe(3 * DAY)
  })
})

test('an account is never overdrawn, and keeps its balance across a restart', async () => {
  const app = await open({ register: [account, transfer] })
  await app.actor(account, 'a').deposit(100)
  const transfers = Array.from({ length: 5 }, () => app.execute(transfer, { from: 'a', to: 'b', cents: 30 }))
  const outcomes = await Promise.allSettled(transfers)
  expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(3)
  await expect(app.actor(account, 'a').deposit(-5)).rejects.toThrow(RangeError)
  await app.restart()
  expect([await app.actor(account, 'a').balance(), await app.actor(account, 'b').balance()]).toEqual([10, 90])
})
