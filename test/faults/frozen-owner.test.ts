import { describe, expect, onTestFinished, test } from 'vitest'
import { createSite, eventually } from '../support/apps.js'
import { QUICK_PRODUCER_EXPIRY } from '../support/kafka-settings.js'
import { sharedBrokers, startKafka } from '../support/kafka.js'
import { countOf, createFleet } from './fleet.js'
import { readJson } from './topics.js'

async function brokerThatForgetsProducers() {
  const kafka = await startKafka({ settings: QUICK_PRODUCER_EXPIRY })
  onTestFinished(() => kafka.stop())
  return kafka.brokers
}

describe.each([
  ["the broker's fence holds", sharedBrokers],
  ["the broker's fence has lapsed", brokerThatForgetsProducers],
])('a frozen owner resumes after another has moved on, and %s', (_, getBrokers) => {
  test('there is one history, one result, one published record and no stale answer', { timeout: 120_000 }, async () => {
    const brokers = await getBrokers()
    const site = await createSite('kafka', { partitions: 1, kafka: { brokers } })
    const [app, fleet, paid] = [await site.connect(), createFleet(site), site.topic('paid')]
    await app.createTopic(paid)
    const frozen = await fleet.start()
    const run = await app.start('order', { n: 1, topic: paid, needsApproval: true })
    const napping = await app.start('nap', 3000)

    frozen.signal('SIGSTOP')
    // Its open fetch is answered with this signal, so on waking it decides on it too.
    await run.signal('approved', 'yes')
    const successor = await fleet.start()
    expect(await run.result()).toBe(3)
    expect(await napping.result()).toBe('awake')
    const history = await run.history()

    const answers = Promise.all([run.describe(), napping.describe()])
    frozen.signal('SIGCONT')
    expect(await answers).toMatchObject([{ status: 'completed' }, { status: 'completed' }])
    await eventually(async () => (await frozen.health()).partitions).toEqual([])

    // The worker that was frozen now restores from whatever it left in the log.
    successor.signal('SIGTERM')
    expect(await successor.exited).toBe(0)
    await eventually(async () => (await frozen.health()).partitions).toEqual([0])
    expect(await run.history()).toEqual(history)
    expect(countOf(history, 'attemptStarted')).toBe(2)
    expect(await readJson(paid, brokers)).toEqual([{ n: 1, shipped: 3, runId: run.runId, approval: 'yes' }])
    expect([...fleet.notes('charge'), ...fleet.notes('wake')].map(({ pid }) => pid)).toEqual([
      successor.pid,
      successor.pid,
    ])
  })
})
