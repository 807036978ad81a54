// A topic that outside clients write to, and a worker whose receiver reads it.
import { activity, receiver, type ConnectOptions } from 'odradek'
import { expect } from 'vitest'
import { createSite, eventually } from '../support/apps.js'
import { connectAdmin, connectProducer } from './kafkajs.js'

const barrier = activity({ name: 'barrier', run() {} })

export async function createIntake(options: { partitions?: number; config?: object; app?: ConnectOptions } = {}) {
  const { partitions = 1, config } = options
  const site = await createSite('kafka', options.app)
  const [app, admin, producer] = await Promise.all([site.connect(), connectAdmin(), connectProducer()])
  const topic = site.topic('in')
  const group = site.own('receivers.r')
  await app.createTopic(topic, { partitions, config })
  /** The input of each run of the job `note`. */
  const inputs = []
  const note = activity({ name: 'note', run: (_, input) => inputs.push(input) && input })

  const sendRecords = (messages, to = topic) => producer.send({ topic: to, messages })
  const send = (...values) => sendRecords(values.map((value) => ({ value: JSON.stringify(value) })))

  /** What lag tools show: each partition's end, less the offset that the group has committed. */
  async function lag(groupId = group, of = topic) {
    const [[committed], ends] = await Promise.all([
      admin.fetchOffsets({ groupId, topics: [of] }),
      admin.fetchTopicOffsets(of),
    ])
    const offsetOf = (partition) =>
      Math.max(0, committed.partitions.find((each) => each.partition === partition).offset)
    return ends.reduce((sum, { partition, high }) => sum + Number(high) - offsetOf(partition), 0)
  }

  return {
    site,
    app,
    admin,
    topic,
    group,
    inputs,
    note,
    send,
    sendRecords,
    lag,
    /** The run, or the parked record, that an offset became. */
    at: (offset: number, partition = 0) => app.handle(`r:${topic}-${partition}-${offset}`),
    listen: (changes = {}, register = []) =>
      app.worker({
        register: [note, barrier, ...register],
        receivers: [receiver({ name: 'r', topic, from: 'beginning', start: note, ...changes })],
      }),
    /** Waits until all is read and run, so that a run too many would show. */
    expectInputs: async (expected) => {
      await eventually(() => inputs.length).toBeGreaterThanOrEqual(expected.length)
      await eventually(lag).toBe(0)
      // These queue behind what the receiver has sent, in every partition. The second round is for what was forwarded.
      for (let round = 0; round < 2; round++) await Promise.all(range(0, 20).map(() => app.execute(barrier)))
      const sorted = (list) => list.map((each) => JSON.stringify(each)).sort()
      expect(sorted(inputs)).toEqual(sorted(expected))
    },
  }
}

export const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index)

export const expectParked = (record, reason: string | RegExp) =>
  eventually(() => record.describe()).toMatchObject({
    kind: 'record',
    status: 'parked',
    error: { message: expect.stringMatching(reason) },
  })
