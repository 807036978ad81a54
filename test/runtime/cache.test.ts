import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { activity, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { range } from '../faults/fleet.js'
import { eventually } from '../support/apps.js'
import { createRig, latch } from './rig.js'

const wait = workflow({ name: 'wait', run: async (ctx, input) => [input, await ctx.receive('go')] })
const echo = activity({ name: 'echo', run: (_, input) => input })
const register = [wait, echo]

function cacheFile(rig, name) {
  const pool = join(rig.options.dataDir, 'cache', rig.own('').slice(0, -1))
  return join(pool, readdirSync(pool)[0], '0', name)
}

const relabel = (changes) => (rig) => {
  const file = cacheFile(rig, 'label.json')
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), ...changes }))
}

/** Restarts a worker with one open and one closed run, and gives the offset from which it read history. */
async function restartAfter(tamper, options = {}) {
  const rig = await createRig(options)
  const offsets = []
  const read = (proceed, { topic }, offset) => (topic.endsWith('history') && offsets.push(offset), proceed())
  const app = await rig.connectThrough({ read })
  const first = await app.worker({ register })
  const open = await app.start(wait, 'a needle')
  await app.execute(echo, 'done', { id: 'closed' })
  await first.stop()

  await tamper(rig)
  offsets.length = 0
  await app.worker({ register })
  await open.signal('go', 1)
  expect(await open.result()).toEqual(['a needle', 1])
  expect(await app.handle('closed').result()).toBe('done')
  return Math.min(...offsets)
}

test('a restart with its cache reads only the tail of history', async () => {
  expect(await restartAfter(() => {})).toBeGreaterThan(0)
})

test.each([
  [
    'overwritten',
    (rig) => writeFileSync(cacheFile(rig, 'data.mdb'), Buffer.alloc(statSync(cacheFile(rig, 'data.mdb')).size, 7)),
  ],
  ['cut short', (rig) => truncateSync(cacheFile(rig, 'data.mdb'), 8192)],
  [
    'changed inside a payload',
    (rig) => {
      const file = cacheFile(rig, 'data.mdb')
      writeFileSync(file, readFileSync(file, 'latin1').replaceAll('a needle', 'a noodle'), 'latin1')
    },
  ],
  ['from another cluster', relabel({ historyId: 'other' })],
  ['from before the machine restarted', relabel({ bootedAt: 0 })],
  ['left by a process that died as it opened it', relabel({ onTrial: true })],
])('a cache that is %s is rebuilt', async (_, tamper) => {
  expect(await restartAfter(tamper)).toBe(0)
})

test('a cache that may have missed tombstones is rebuilt', async () => {
  const age = () => new Promise((resolve) => setTimeout(resolve, 300))
  expect(await restartAfter(age, { topicConfig: { 'delete.retention.ms': 500 } })).toBe(0)
})

test('while the index of closed runs loads, fresh ids go on and the others wait in order, across a restart', async () => {
  const rig = await createRig()
  const app = await rig.connect()
  const first = await app.worker({ register })
  await app.execute(echo, 'old', { id: 'closed' })
  await first.stop()

  const loaded = latch()
  const read = async (proceed, { topic }) => (topic.endsWith('closed') && (await loaded.opened), proceed())
  const slow = await rig.connectThrough({ read }, { dataDir: join(rig.options.dataDir, 'cold') })
  const second = await slow.worker({ register })
  await app.enqueue(echo, 'new', { id: 'closed' })
  await app.handle('named').signal('go', 'first')
  await app.enqueue(wait, 'named', { id: 'named' })
  await app.handle('named').signal('go', 'second')
  expect(await app.execute(echo, 'fresh')).toBe('fresh')
  expect((await rig.liveKeys()).filter((key) => key.includes('/Deferred/'))).toHaveLength(4)
  await second.stop()

  await app.worker({ register })
  expect(await app.handle('closed').result()).toBe('old')
  expect(await app.handle('named').result()).toEqual(['named', 'first'])
  await eventually(async () => (await rig.liveKeys()).filter((key) => key.includes('/Deferred/'))).toEqual([])
})

test('runs that have left memory still wake, take signals and keep their place in the backlog', async () => {
  const rig = await createRig()
  const app = await rig.connect()
  const [ballast, held] = ['x'.repeat(100_000), latch()]
  const [executions, order, finished] = [[], [], []]
  const sleeper = workflow({
    name: 'sleeper',
    async run(ctx, { n }) {
      executions.push(n)
      try {
        await (n % 2 ? ctx.receive('go') : ctx.sleep('6s'))
        return await ctx.step('after', () => n)
      } finally {
        finished.push(n)
      }
    },
  })
  const queued = activity({ name: 'queued', run: (_, { n }) => held.opened.then(() => void order.push(n)) })
  await app.worker({ register: [sleeper, queued], concurrency: 1 })

  // Together they are well over what a worker keeps in memory.
  const sleepers = await Promise.all(range(200).map((n) => app.start(sleeper, { n, ballast })))
  const jobs = await Promise.all(range(900).map((n) => app.start(queued, { n, ballast })))
  await eventually(async () => (await sleepers[0].describe()).waitingOn[0].name).toBe('after')
  held.open()
  await Promise.all(sleepers.filter((_, n) => n % 2).map((run) => run.signal('go')))

  expect(await Promise.all(sleepers.map((run) => run.result()))).toEqual(range(200))
  await Promise.all(jobs.map((job) => job.result()))
  expect(order).toEqual(range(900))
  expect(executions.length).toBeGreaterThan(300)
  expect(finished.sort((a, b) => a - b)).toEqual(range(200))
})
