import { LimitError, receiver, ValidationError, workflow } from 'odradek'
import { describe, expect, test } from 'vitest'
import { eventually, LOGS } from '../support/apps.js'
import { kcat } from '../support/kafka-clients.js'
import { connectAdmin, setTopicSetting } from '../intake/kafkajs.js'
import { errorOf, expectStatus, expectWaits, stage } from './stage.js'

const send = workflow({
  name: 'send',
  async run(ctx, { topic, records, isAwaited = true, ending }) {
    for (const record of records) {
      const publishing = ctx.publish(record.topic ?? topic, record.record ?? record)
      if (isAwaited) await publishing
    }
    if (ending === 'throw') throw new Error('afterwards')
    return ending === 'wait' ? ctx.receive('go') : 'sent'
  },
})

/** With a receiver that only listens to the topic, as the embedded log has no other reader. */
async function stageWithTopic(log) {
  const staged = await stage(log, { register: [send] })
  const topic = staged.site.topic('out')
  await staged.app.createTopic(topic)
  const published = []
  const filter = ({ offset, key, value, headers }) => {
    published[offset] = { key: key?.toString(), value, headers }
    return false
  }
  const listener = receiver({ name: 'listener', topic, from: 'beginning', format: 'bytes', start: send, filter })
  await staged.app.worker({ queue: 'listening', receivers: [listener] })
  /** All that the topic has now: a marker shows that the listener has caught up. */
  async function read() {
    await staged.app.produce(topic, { key: 'marker', value: 0 })
    await eventually(() => published.at(-1)?.key).toBe('marker')
    return published.filter(({ key }) => key !== 'marker')
  }
  return { ...staged, topic, read }
}
const numbersIn = (records) => records.map(({ value }) => Number(value))
const numbered = (from, count) => Array.from({ length: count }, (_, n) => ({ value: from + n }))

describe.each(LOGS)('on %s', (log) => {
  test('records go out once and in order: awaited or not, before a failure, and across a replay', async () => {
    const { app, restart, topic, read } = await stageWithTopic(log)
    await app.execute(send, { topic, records: numbered(0, 5) })
    await app.execute(send, { topic, records: numbered(5, 300), isAwaited: false })
    await errorOf(app.execute(send, { topic, records: numbered(305, 2), isAwaited: false, ending: 'throw' }))
    const run = await app.start(send, { topic, records: numbered(307, 3), ending: 'wait' })
    await expectWaits(run, 'signal go')
    await restart({}, () => run.signal('go'))
    await run.result()
    expect(numbersIn(await read())).toEqual(numbersIn(numbered(0, 310)))
  })

  test('each format writes plain bytes, with the key and headers', async () => {
    const { app, topic, read } = await stageWithTopic(log)
    const bytes = Buffer.from([0, 255])
    const records = [
      { key: 'k', value: { at: new Date(0), n: 1 }, headers: { text: 'é', bytes, none: null } },
      { value: 'é', format: 'text' },
      { key: Buffer.from('b'), value: bytes, format: 'bytes' },
      { value: null },
    ]
    await app.execute(send, { topic, records })
    expect(await read()).toEqual([
      {
        key: 'k',
        value: Buffer.from('{"at":"1970-01-01T00:00:00.000Z","n":1}'),
        headers: { text: Buffer.from('é'), bytes, none: null },
      },
      { value: Buffer.from('é'), headers: {} },
      { key: 'b', value: bytes, headers: {} },
      { value: Buffer.from('null'), headers: {} },
    ])
  })
})

test.each([true, false])('a record that can never be sent fails the run (awaited: %s)', async (isAwaited) => {
  const careless = workflow({
    name: 'careless',
    async run(ctx, { topic, record, size }) {
      const publishing = ctx.publish(topic, record ?? { value: 'x'.repeat(size) })
      if (isAwaited) await publishing
      await ctx.sleep(1)
    },
  })
  const { app } = await stage('embedded', { register: [careless] })
  expect(await errorOf(app.execute(careless, { topic: 'out', size: 600_000 }))).toBeInstanceOf(LimitError)
  for (const input of [
    { topic: 'not a topic', size: 1 },
    { topic: 'out', record: { value: 1, format: 'text' } },
    { topic: 'out', record: { valu: 1 } },
  ]) {
    expect(await errorOf(app.execute(careless, input))).toBeInstanceOf(ValidationError)
  }
})

test('a run that catches such an error, even late, goes on', async () => {
  const careful = workflow({
    name: 'careful',
    async run(ctx) {
      const [first, second] = [ctx.publish('not a topic', {}), ctx.publish('nor this', {})]
      await ctx.sleep(1)
      await Promise.allSettled([first])
      try {
        await second
      } catch (error) {
        return error.name
      }
    },
  })
  const { app } = await stage('embedded', { register: [careful] })
  expect(await app.execute(careful)).toBe('ValidationError')
})

describe('a record that Kafka refuses blocks only its run, which goes on once that is mended', () => {
  const valuesOn = async (topic) =>
    (await kcat(['-C', '-e', '-q', '-t', topic, '-f', '%k\\n'])).split('\n').slice(0, -1)

  test('a missing topic', async () => {
    const { app, site, restart } = await stage('kafka', { register: [send] }, { partitions: 1 })
    const [topic, missing] = [site.topic('out'), site.topic('missing')]
    await app.createTopic(topic)
    const records = [{ key: 'before' }, { topic: missing, record: { key: 'held' } }, { key: 'after' }]
    const run = await app.start(send, { topic, records, isAwaited: false })
    await expectStatus(run, 'blocked')
    expect((await run.describe()).error).toMatchObject({
      name: 'ConfigError',
      message: expect.stringContaining(missing),
    })
    await restart()
    expect(await app.execute(send, { topic, records: [{ key: 'neighbour' }] })).toBe('sent')
    await app.createTopic(missing)
    expect(await run.result()).toBe('sent')
    expect([await valuesOn(topic), await valuesOn(missing)]).toEqual([['before', 'neighbour', 'after'], ['held']])
  })

  test('a record over the limit of its topic', async () => {
    const { app, site } = await stage('kafka', { register: [send] }, { partitions: 1 })
    const topic = site.topic('out')
    await app.createTopic(topic, { config: { 'max.message.bytes': 2000 } })
    const startOne = (key, size) => app.start(send, { topic, records: [{ key, value: 'x'.repeat(size) }] })
    const keys = ['a', 'b', 'large', 'c', 'd']
    const runs = await Promise.all(keys.map((key) => startOne(key, key === 'large' ? 5000 : 900)))
    const [large] = runs.splice(2, 1)
    await Promise.all(runs.map((run) => run.result()))
    await expectStatus(large, 'blocked')
    expect((await large.describe()).error.message).toContain(topic)
    await setTopicSetting(await connectAdmin(), topic, 'max.message.bytes', '10000')
    expect(await large.result()).toBe('sent')
    expect(await valuesOn(topic)).toEqual(['a', 'b', 'c', 'd', 'large'])
  })
})
