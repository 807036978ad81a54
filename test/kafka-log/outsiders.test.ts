import { Partitioners } from 'kafkajs'
import { describe, expect, test } from 'vitest'
import { eventually, expectTexts, join, readAll, records, textsOf, uniqueName, watch } from '../log/contract/fixture.js'
import { consoleProducer, groupTool, kcat } from '../support/kafka-clients.js'
import { QUICK_COMPACTION_TOPIC } from '../support/kafka-settings.js'
import { connectStock, createTopic, failureOf, open } from './fixture.js'

const lines = Array.from({ length: 3000 }, (_, index) => `order ${index} ${'x'.repeat(50)}`)
const input = `${lines.join('\n')}\n`

async function beginTransaction(topic, text) {
  const options = { transactionalId: uniqueName(), createPartitioner: Partitioners.DefaultPartitioner }
  const transaction = await (await connectStock((kafka) => kafka.producer(options))).transaction()
  await transaction.send({ topic, messages: [{ key: text, value: text }] })
  return transaction
}

describe('what other clients write', () => {
  test.each(['gzip', 'snappy', 'lz4', 'zstd'])('is read and followed in %s, from kcat and from Java', async (codec) => {
    const log = await open()
    const [plain] = await createTopic(log)
    // The broker compresses this one again with Java's libraries, whose framing differs from librdkafka's.
    const [recompressed] = await createTopic(log, { settings: { 'compression.type': codec } })
    const follower = watch(log, plain, 0)
    await kcat(['-P', '-t', plain.topic, '-z', codec, '-H', 'source=kcat'], { input })
    await log.append(recompressed, records(...lines))

    await follower.reaches(lines)
    expect(follower.records[0].headers).toEqual([{ name: 'source', value: Buffer.from('kcat') }])
    expect(textsOf(await readAll(log, recompressed, 1))).toEqual(lines.slice(1))
  })

  test("is read from Java's producer", async () => {
    const log = await open()
    const [place] = await createTopic(log)
    await consoleProducer(['--topic', place.topic, '--compression-codec', 'zstd'], { input })
    await expectTexts(log, place, lines)
  })

  test('stays hidden while a transaction is open, and for good when overlapping ones abort', async () => {
    const log = await open()
    const [place] = await createTopic(log)
    const follower = watch(log, place, 0)
    const outer = await beginTransaction(place.topic, 'outer')
    const inner = await beginTransaction(place.topic, 'inner')
    const kept = await beginTransaction(place.topic, 'kept')
    await log.append(place, records('plain'))
    expect(await log.read(place, 0)).toEqual({ records: [], next: 0, end: 0 })
    expect(await log.bounds(place)).toEqual({ start: 0, end: 4 })

    await inner.abort()
    await kept.commit()
    await outer.abort()
    await follower.reaches(['kept', 'plain'])
    for (const from of [0, 1, 2]) expect(textsOf(await readAll(log, place, from))).toEqual(['kept', 'plain'])
  })

  test('is read across the gaps and empty batches that compaction leaves', async () => {
    const log = await open()
    const [place] = await createTopic(log, { settings: { ...QUICK_COMPACTION_TOPIC, 'cleanup.policy': 'compact' } })
    await log.append(place, records('kept', 'replaced'))
    // The cleaner keeps each producer's last batch, with no records in it.
    await (await log.openWriter(uniqueName())).append(place, records('replaced'))
    await (await beginTransaction(place.topic, 'aborted')).abort()

    await eventually(async () => {
      await log.append(place, records('replaced'))
      const offsets = (await readAll(log, place)).map(({ offset }) => offset)
      expect(offsets.filter((offset) => offset < 5)).toEqual([0])
    })
    await log.append(place, records('last'))
    const follower = watch(log, place, 1)
    await eventually(() => expect(textsOf(follower.records).at(-1)).toBe('last'))
    expect(textsOf(follower.records)).not.toContain('aborted')
  })
})

describe('other clients', () => {
  test('read appends, fenced appends and transactions', async () => {
    const log = await open()
    const [place] = await createTopic(log)
    const writer = await log.openWriter(uniqueName())
    await log.append(place, [
      { key: 'é', value: Buffer.from('one'), headers: [{ name: 'h', value: Buffer.from('1') }] },
    ])
    await writer.append(place, records('two'))
    await writer.transact([{ place, records: records('three') }])
    const read = await kcat(['-C', '-e', '-q', '-t', place.topic, '-X', 'check.crcs=true', '-f', '%k|%s|%h\n'])
    expect(read).toBe('é|one|h=1\ntwo|two|\nthree|three|\n')
  })

  test("see a group's members, partitions and lag in Kafka's own tool", async () => {
    const log = await open({ clientId: 'checkout-worker' })
    const [place] = await createTopic(log)
    const group = uniqueName()
    await log.append(place, records('a', 'b', 'c'))
    const member = join(log, group, place.topic, 'only', 1)
    await member.membership.commitOffsets([{ partition: 0, offset: 1, metadata: '' }])
    const row = new RegExp(`${place.topic} +0 +1 +3 +2 +checkout-worker-`)
    expect(await groupTool(['--describe', '--group', group])).toMatch(row)
  })

  test('may delete a topic and create it again, which ends its followers and nothing else', async () => {
    const log = await open()
    const [place] = await createTopic(log)
    const [bystander] = await createTopic(log)
    const [follower, other] = [watch(log, place, 0), watch(log, bystander, 0)]
    const { id } = await log.describeTopic(place.topic)
    await log.append(place, records('old'))
    await follower.reaches(['old'])

    await (await connectStock((kafka) => kafka.admin())).deleteTopics({ topics: [place.topic] })
    await eventually(() => expect(follower.errors).toMatchObject([{ kind: 'missing', topic: place.topic }]))
    await createTopic(log, { topic: place.topic })
    expect((await log.describeTopic(place.topic)).id).not.toBe(id)
    expect(await log.append(place, records('new'))).toBe(0)
    await log.append(bystander, records('unharmed'))
    await other.reaches(['unharmed'])
  })
})

test("a bad topic setting or name is refused in the broker's words", async () => {
  const log = await open()
  const topic = uniqueName()
  const error = await failureOf(createTopic(log, { topic, settings: { 'retention.ms': 'a week' } }))
  expect(error).toMatchObject({ kind: 'refused', topic })
  expect(error.message).toContain('Invalid value a week for configuration retention.ms')
  expect(await failureOf(createTopic(log, { topic: 'no spaces' }))).toMatchObject({ kind: 'refused' })
})
