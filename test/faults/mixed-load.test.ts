import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { createSite, eventually } from '../support/apps.js'
import { account, booking, payout, tally } from './fixtures/bank.mjs'
import { createFleet, range } from './fleet.js'
import { readJson } from './topics.js'

const WAVES = 60
const PATIENT = { timeout: '100s' }
const sorted = (texts: string[]) => texts.toSorted()

test('children, actors, updates, roll-overs, cancellations and tokens act once through kills', async () => {
  const site = await createSite('kafka', { partitions: 4 })
  const app = await site.connect()
  const topic = site.topic('legs')
  await app.createTopic(topic)
  const fleet = createFleet(site)
  const workers = await Promise.all([fleet.start(), fleet.start()])
  const shares = () => Promise.all(workers.map(async (worker) => (await worker.health()).partitions.length))
  await eventually(shares).toEqual([2, 2])
  const counter = await app.start(tally, { leg: [], tick: [], add: [], rollOvers: 0 }, { id: 'tally' })

  async function book(n: number) {
    const id = `booking-${n}`
    await app.enqueue(booking, undefined, { id })
    // An attempt that a kill cut short leaves a token that no longer works, and the next attempt notes another.
    const token = () => fleet.notes('token').findLast((entry) => entry.id === `${id}/hold/1`)?.token
    await eventually(token, 100_000).toBeDefined()
    if (n % 2) await app.handle(id).cancel()
    else await eventually(() => app.completeActivity(token(), n).then(() => 'done', String), 100_000).toBe('done')
    const outcome = await app
      .handle(id)
      .result()
      .catch(({ name }) => name)
    expect(outcome).toBe(n % 2 ? 'CancelledError' : n)
  }

  async function wave(n: number) {
    // Money flows one way, since two actors that wait for each other would wait for good.
    const legs = range(3).map((k) => ({ from: `from-${k}`, to: `to-${(n + k) % 3}`, amount: k + 1, topic }))
    const keyed = { ...PATIENT, dedupeKey: `key-${n}` }
    const [first, repeat, , amounts] = await Promise.all([
      counter.update('add', `keyed-${n}`, keyed),
      counter.update('add', `keyed-${n}`, keyed),
      counter.update('add', `plain-${n}`, PATIENT),
      app.enqueue(payout, legs, { id: `payout-${n}` }).then(({ id }) => app.handle(id).result()),
      ...range(5, n * 5).map((tick) => counter.signal('tick', tick)),
      n % 3 === 0 && book(n),
    ])
    expect([repeat, await counter.update('add', `keyed-${n}`, keyed), amounts]).toEqual([first, first, [1, 2, 3]])
  }

  // Each worker dies just after a burst, with waves at every stage. The second kill waits for the first take-over.
  const waves: Promise<void>[] = []
  for (const victim of [0, 1]) {
    for (const n of range(WAVES / 2, waves.length)) {
      waves.push(wave(n))
      waves[n].catch(() => {})
      await sleep(20)
    }
    await waves.at(-WAVES / 2)
    await workers[victim].kill()
    workers[victim] = await fleet.start()
    await eventually(shares, 60_000).toEqual([2, 2])
  }
  await Promise.all(waves)

  const legIds = sorted(range(WAVES).flatMap((n) => range(3, 1).map((k) => `payout-${n}/leg/${k}`)))
  await eventually(async () => sorted((await counter.query('seen')).leg)).toEqual(legIds)
  const { tick, add, rollOvers } = await counter.query('seen')
  expect(tick).toEqual(range(WAVES * 5))
  expect(sorted(add)).toEqual(sorted(range(WAVES).flatMap((n) => [`keyed-${n}`, `plain-${n}`])))
  expect(rollOvers).toBeGreaterThan(10)
  expect(sorted(await readJson(topic))).toEqual(legIds)
  const read = (key: string) => app.actor(account, key).read()
  for (const k of range(3)) {
    expect(await read(`from-${k}`)).toEqual({ balance: -WAVES * (k + 1), credits: 0 })
    expect(await read(`to-${k}`)).toEqual({ balance: WAVES * 2, credits: WAVES })
  }
  expect((await read('refunds')).credits).toBe(WAVES / 6)
}, 180_000)
