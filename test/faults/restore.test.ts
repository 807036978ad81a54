import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { createSite, eventually } from '../support/apps.js'
import { topicTool } from '../support/kafka-clients.js'
import { QUICK_COMPACTION, QUICK_COMPACTION_TOPIC, QUICK_FAILOVER } from '../support/kafka-settings.js'
import { startKafka } from '../support/kafka.js'
import { createFleet, range } from './fleet.js'
import { readJson, readTopic, writeJson } from './topics.js'

async function ownCluster(options) {
  const kafka = await startKafka(options)
  onTestFinished(() => kafka.stop())
  return kafka
}

test('a run resumes from Kafka alone, after compaction and with no cache', { timeout: 120_000 }, async () => {
  const { brokers } = await ownCluster({ settings: QUICK_COMPACTION })
  const site = await createSite('kafka', { kafka: { brokers }, partitions: 1, topicConfig: QUICK_COMPACTION_TOPIC })
  const [app, fleet, paid] = [await site.connect(), createFleet(site), site.topic('paid')]
  await app.createTopic(paid)
  const first = await fleet.start()
  const waiting = await app.start('order', { n: 7, topic: paid, needsApproval: true }, { id: 'waiting' })
  await app.handle('later').signal('approved', 'held')
  await Promise.all(range(200).map((n) => app.execute('order', { n, topic: paid }, { id: `done-${n}` })))
  const history = await waiting.history()

  // The cleaner works only behind new writes, and each read is one.
  const idsInHistory = async () => {
    await waiting.describe()
    const keys = await readTopic(site.own('history'), '%k', brokers)
    return [...new Set(keys.filter((key) => key.startsWith('chunk/')).map((key) => key.split('/')[3]))].sort()
  }
  await eventually(idsInHistory, 60_000).toEqual(['later', 'waiting'])
  await first.kill()
  rmSync(join(site.options.dataDir, 'cache'), { recursive: true })

  await fleet.start()
  expect(await waiting.history()).toEqual(history)
  await waiting.signal('approved', 'yes')
  expect(await waiting.result()).toBe(9)
  expect(await app.execute('order', { n: 8, topic: paid, needsApproval: true }, { id: 'later' })).toBe(10)
  expect(await app.handle('done-150').result()).toBe(152)
  await expect(app.start('order', {}, { id: 'done-3' })).rejects.toMatchObject({ code: 'ALREADY_STARTED' })
  expect(await readJson(paid, brokers)).toHaveLength(202)
  expect(fleet.notes('charge')).toHaveLength(202)
})

test(
  'on three brokers, topics get three replicas and runs outlast the death of one',
  { timeout: 180_000 },
  async () => {
    const kafka = await ownCluster({
      nodes: 3,
      settings: { ...QUICK_FAILOVER, 'default.replication.factor': 1, 'min.insync.replicas': 1 },
    })
    const { brokers } = kafka
    const site = await createSite('kafka', { kafka: { brokers }, partitions: 3 })
    const [app, topic, paid] = [await site.connect(), site.topic('orders'), site.topic('paid')]
    await Promise.all([app.createTopic(topic, { partitions: 3 }), app.createTopic(paid, { partitions: 3 })])
    const fleet = createFleet(site, { topic, worker: { concurrency: 10 } })
    await fleet.start()

    const described = await topicTool(['--describe', '--topic', `odradek\\.${site.domain}\\..*`], { brokers })
    const summaries = described.split('\n').filter((line) => line.includes('PartitionCount'))
    expect(summaries).toEqual(
      range(7).map(() => expect.stringMatching(/ReplicationFactor: 3.*min\.insync\.replicas=2/)),
    )

    await writeJson(
      topic,
      range(1000).map((n) => ({ n, topic: paid })),
      brokers,
    )
    const executed = Promise.all(range(200, 1000).map((n) => app.execute('order', { n, topic: paid })))
    await eventually(() => fleet.notes('charge').length).toBeGreaterThan(200)
    await kafka.nodes[0].kill()

    expect(await executed).toEqual(range(200, 1002))
    const published = async () => (await readJson(paid, brokers.slice(1))).map(({ n }) => n).sort((a, b) => a - b)
    await eventually(published, 90_000).toEqual(range(1200))
  },
)
