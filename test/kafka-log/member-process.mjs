// A group member in a process of its own, which reports to its parent and blocks its main thread when told to.
import { existsSync } from 'node:fs'
import pino from 'pino'
import { Groups } from '#dist/log/kafka/group/groups.js'
import { reachCluster } from '#dist/log/kafka/net/bootstrap.js'

const { brokers, group, topic, stallMaxMs } = JSON.parse(process.argv[2])
const config = { brokers: async () => brokers }
const cluster = await reachCluster(config, () => {})
const groups = new Groups(config, cluster, pino({ level: 'silent' }), stallMaxMs)

groups.join(group, topic, {
  status: () => Buffer.from('child'),
  assign: async (statuses) =>
    statuses.map(() => ({ partitions: [], data: Buffer.from(statuses.map(String).sort().join()) })),
  onShare: ({ data }) => process.send(data.toString()),
  onEvicted: () => process.send('evicted'),
  onError: (error) => process.send(`error: ${error.message}`),
})

process.on('message', ({ blockUntilExists }) => {
  if (!blockUntilExists) {
    cluster.close()
    void groups.close().then(() => process.disconnect())
    return
  }
  process.send('blocked', () => {
    const neverSignalled = new Int32Array(new SharedArrayBuffer(4))
    while (!existsSync(blockUntilExists)) Atomics.wait(neverSignalled, 0, 0, 20)
  })
})
