import { afterAll, beforeAll, expect, test } from 'vitest'
import { eventually, join, records, uniqueName, watch } from '../log/contract/fixture.js'
import { QUICK_FAILOVER } from '../support/kafka-settings.js'
import { startKafka } from '../support/kafka.js'
import { connectStock, createTopic, failureOf, open } from './fixture.js'

let kafka
beforeAll(async () => void (kafka = await startKafka({ nodes: 3, settings: QUICK_FAILOVER })), 180_000)
afterAll(() => kafka?.stop())

/** Calls `append` with "0", "1" and so on until it is stopped. */
function keepAppending(append) {
  const sent = []
  let stopped = false
  const running = (async () => {
    while (!stopped) {
      await append(records(String(sent.length)))
      sent.push(String(sent.length))
    }
  })()
  return {
    sent,
    progress() {
      const target = sent.length + 20
      return Promise.race([running, eventually(() => expect(sent.length).toBeGreaterThan(target))])
    },
    stop: () => ((stopped = true), running),
  }
}

test('a broker dies and returns under appends, follows and a group, and nothing is lost or doubled', async () => {
  const log = await open({ brokers: kafka.brokers })
  const admin = await connectStock((stock) => stock.admin(), kafka.brokers)
  await eventually(async () => expect((await admin.describeCluster()).brokers).toHaveLength(3))
  const places = await createTopic(log, { partitions: 3 })
  const unreplicated = await createTopic(log, {
    partitions: 3,
    settings: { 'replication.factor': '1', 'min.insync.replicas': '1' },
  })
  const partitionsOf = async (topic) => (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions
  expect((await partitionsOf(places[0].topic)).map(({ replicas }) => replicas.length)).toEqual([3, 3, 3])
  expect(await log.topicSettings(places[0].topic)).toMatchObject({
    'min.insync.replicas': '2',
    'unclean.leader.election.enable': 'false',
  })

  const fenced = await createTopic(log, { partitions: 3 })
  const writers = await Promise.all(fenced.map(() => log.openWriter(uniqueName())))
  const loads = [
    ...places.map((place) => keepAppending((batch) => log.append(place, batch))),
    ...fenced.map((place, index) => keepAppending((batch) => writers[index].append(place, batch))),
  ]
  const followers = [...places, ...fenced].map((place) => watch(log, place, 0))
  const members = ['a', 'b', 'c'].map((name) => join(log, uniqueName(), places[0].topic, name))
  const allProgress = () => Promise.all(loads.map((load) => load.progress()))
  await Promise.all([allProgress(), ...members.map((member) => member.sees(member.name))])

  const victim = kafka.node((await partitionsOf(unreplicated[0].topic)).find((it) => it.partitionId === 0).leader)
  const stranded = watch(log, unreplicated[0], 0)
  await victim.kill()
  await allProgress()

  const publisher = await log.openWriter(uniqueName())
  const batches = [places[0], unreplicated[0]].map((place) => ({ place, records: records('aborted') }))
  expect(await failureOf(publisher.transact(batches))).toMatchObject({
    kind: 'unavailable',
    topic: unreplicated[0].topic,
  })

  await Promise.all(loads.map((load) => load.stop()))
  await Promise.all(followers.map((follower, index) => follower.reaches(loads[index].sent)))
  await victim.start()
  await log.append(unreplicated[0], records('back'))
  await stranded.reaches(['back'])
  for (const member of members) await eventually(async () => expect(await member.membership.confirm()).toBe(true))
}, 180_000)
