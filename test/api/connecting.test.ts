import { once } from 'node:events'
import { createServer } from 'node:net'
import { activity, ConfigError, connect } from 'odradek'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { connectAdmin, setTopicSetting } from '../intake/kafkajs.js'
import { createSite, LOGS } from '../support/apps.js'
import { LOOPBACK } from '../support/ports.js'
import { errorOf, stage } from './stage.js'

const register = [activity({ name: 'echo', run: (_, input) => input })]

async function expectConfigError(promise, ...mentions) {
  const error = await errorOf(promise)
  expect(error).toBeInstanceOf(ConfigError)
  for (const mention of mentions) expect(error.message).toContain(mention)
}

test('a broker that hangs up, or is gone, is named', async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, LOOPBACK)
  await once(server, 'listening')
  const address = `${LOOPBACK}:${server.address().port}`
  const attempt = () => connect({ kafka: { brokers: [address] }, logger: false })
  await expectConfigError(attempt(), address).finally(() => server.close())
  await expectConfigError(attempt(), address, 'ECONNREFUSED')
})

test('in production the embedded log must be asked for, and it says that it is in use', async () => {
  const site = await createSite('embedded')
  vi.stubEnv('NODE_ENV', 'production')
  onTestFinished(() => void vi.unstubAllEnvs())
  await expectConfigError(site.connect({ dataDir: undefined }), 'production', 'KAFKA_BROKERS', 'dataDir')
  await site.connect()
  expect(site.logs).toMatchObject([{ msg: expect.stringContaining('embedded log') }])
})

describe.each(LOGS)('on %s', (log) => {
  test("a queue's partition count is taken from the queue, and another is refused", async () => {
    const { site } = await stage(log, { register }, { partitions: 3 })
    const wrong = await site.connect({ partitions: 4 })
    for (const call of [() => wrong.worker(), () => wrong.start('echo'), () => wrong.enqueue('echo')]) {
      await expectConfigError(call(), 'has 3 partitions, not 4')
    }
    expect(await (await site.connect({ partitions: undefined })).execute('echo', 1)).toBe(1)
  })

  test('createTopics: false names what is missing, and works once it is there', async () => {
    const site = await createSite(log)
    const strict = await site.connect({ createTopics: false })
    await expectConfigError(strict.worker({ register }), site.own('manifest'))
    await expectConfigError(strict.enqueue('echo'), 'createTopics')
    await (await site.connect()).enqueue('echo', 1, { id: 'a' })
    await strict.worker({ register })
    expect([await strict.handle('a').result(), await strict.execute('echo', 2)]).toEqual([1, 2])
  })
})

test('topicConfig cannot set what would lose runs', async () => {
  const site = await createSite('embedded')
  for (const name of ['retention.ms', 'retention.bytes', 'cleanup.policy', 'max.message.bytes']) {
    await expectConfigError(site.connect({ topicConfig: { [name]: 1000 } }), name)
  }
})

test('topicConfig reaches Kafka, all topics carry the prefix, and a setting that Kafka refuses is named', async () => {
  const { site } = await stage('kafka', {}, { prefix: 'acme.flows', topicConfig: { 'flush.messages': 7 } })
  const admin = await connectAdmin()
  const topics = (await admin.listTopics()).filter((topic) => topic.includes(site.domain))
  expect(topics.filter((topic) => !topic.startsWith(`acme.flows.${site.domain}.`))).toEqual([])
  const name = topics.find((topic) => topic.endsWith('.history'))
  const { resources } = await admin.describeConfigs({ resources: [{ type: 2, name, configNames: ['flush.messages'] }] })
  expect(resources[0].configEntries).toMatchObject([{ configValue: '7' }])
  await expectConfigError((await site.connect({ prefix: 'b', topicConfig: { 'no.such': 1 } })).worker(), 'no.such')
})

test.each([
  ['inbox', 'retention.ms', '86400000'],
  ['history', 'cleanup.policy', 'delete'],
  ['closed', 'retention.ms', '60000'],
  ['history', 'max.message.bytes', '100000'],
])('a worker refuses a %s topic with %s=%s', async (role, name, value) => {
  const site = await createSite('kafka', { partitions: 1 })
  const app = await site.connect()
  await app.enqueue('echo')
  await setTopicSetting(await connectAdmin(), site.own(role), name, value)
  await expectConfigError(app.worker({ register }), site.own(role), `${name}=${value}`)
})

test('an inbox that was given more partitions is refused, as is a missing topic of yours', async () => {
  const site = await createSite('kafka')
  const app = await site.connect()
  await app.enqueue('echo')
  await expectConfigError(app.produce(site.topic('missing'), { value: 1 }), site.topic('missing'))
  const admin = await connectAdmin()
  const topic = site.own('inbox')
  await admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] })
  await expect
    .poll(async () => (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions)
    .toHaveLength(3)
  await expectConfigError(app.worker({ register }), topic, '3 partitions')
  await expectConfigError((await site.connect()).start('echo'), topic, '3 partitions')
})
