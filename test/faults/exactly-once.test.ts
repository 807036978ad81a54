import { expect, test } from 'vitest'
import { createSite, eventually } from '../support/apps.js'
import { consoleConsumer, groupTool, kcat } from '../support/kafka-clients.js'
import { createFleet, range } from './fleet.js'
import { closedRuns, readJson, readTopic, writeJson } from './topics.js'

async function createShop(partitions, sourcePartitions) {
  const site = await createSite('kafka', { partitions })
  const app = await site.connect()
  const [topic, paid] = [site.topic('orders'), site.topic('paid')]
  await app.createTopic(topic, { partitions: sourcePartitions })
  await app.createTopic(paid, { partitions: 3 })
  const write = (count, from = 0) =>
    writeJson(
      topic,
      range(count, from).map((n) => ({ n, topic: paid })),
    )
  return { site, app, topic, paid, write, fleet: createFleet(site, { topic }), group: site.own('receivers.orders') }
}

async function lagOf(group) {
  const rows = (await groupTool(['--describe', '--group', group])).split('\n').filter((row) => row.startsWith(group))
  return rows.reduce((lag, row) => lag + Number(row.split(/\s+/)[5]), rows.length > 0 ? 0 : NaN)
}

test(
  '10,000 records give 10,000 runs and outputs through kills, a freeze and a rewind',
  { timeout: 240_000 },
  async () => {
    const { site, app, topic, paid, write, fleet, group } = await createShop(6, 4)
    const isBusy = async (worker) => (await worker.health()).runningAttempts > 0
    const start = () => fleet.start({ worker: { concurrency: 10 } })
    const workers = await Promise.all([start(), start(), start()])
    const balanced = () => Promise.all(workers.map(async (worker) => (await worker.health()).partitions.length))
    await eventually(balanced).toEqual([2, 2, 2])

    await kcat(['-P', '-t', topic, '-p', '0'], { input: JSON.stringify({ n: 0, topic: paid, needsApproval: true }) })
    await write(2499, 1)
    await eventually(() => isBusy(workers[0])).toBe(true)
    await workers[0].kill()
    workers[0] = await start()
    await eventually(balanced).toEqual([2, 2, 2])

    await write(2500, 2500)
    await eventually(() => isBusy(workers[1])).toBe(true)
    workers[1].signal('SIGSTOP')
    await eventually(async () => (await workers[0].health()).partitions.length).toBe(3)
    await write(2500, 5000)
    workers[1].signal('SIGCONT')
    await eventually(() => fleet.notes('charge').length, 60_000).toBeGreaterThan(7000)

    await write(2500, 7500)
    await eventually(() => isBusy(workers[2])).toBe(true)
    await Promise.all(workers.map((worker) => worker.kill()))
    // Kafka's tool moves offsets only once the dead members have timed out.
    const rewind = () =>
      groupTool(['--reset-offsets', '--group', group, '--topic', topic, '--to-earliest', '--execute'])
    await eventually(() => rewind().then(() => lagOf(group), String), 60_000).toBe(10_000)
    await Promise.all([fleet.start(), fleet.start()])

    const approvedId = `orders:${topic}-0-0`
    await kcat(['-P', '-t', site.own('signals'), '-k', approvedId, '-H', 'signal=approved'], {
      input: '{"by":"finance"}',
    })
    expect(await app.handle(approvedId).result()).toBe(2)
    await eventually(() => lagOf(group), 60_000).toBe(0)
    await eventually(() => lagOf(site.own('workers')), 60_000).toBe(0)
    await eventually(async () => (await closedRuns(site.own('closed'))).size, 60_000).toBe(10_000)

    const args = ['--topic', paid, '--from-beginning', '--isolation-level', 'read_committed', '--timeout-ms', '5000']
    const outputs = (await consoleConsumer(args))
      .split('\n')
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line))
    expect(outputs.map(({ n }) => n).sort((a, b) => a - b)).toEqual(range(10_000))
    expect(outputs.filter(({ n, shipped }) => shipped !== n + 2)).toEqual([])
    expect(outputs.find(({ n }) => n === 0).approval).toEqual({ by: 'finance' })
    expect((await closedRuns(site.own('closed'))).size).toBe(10_000)

    // The faults did cut attempts short, and each rerun had the key and number of the first.
    const charges = fleet.notes('charge')
    expect(charges.length).toBeGreaterThan(10_000)
    expect(new Set(charges.map(({ id, key, attempt }) => `${id} ${key} ${attempt}`)).size).toBe(10_000)
    expect(new Set(charges.map(({ id }) => id)).size).toBe(10_000)
  },
)

test('a receiver killed before its append, and again before its offset commit, starts each record once', async () => {
  const { site, topic, paid, write, fleet, group } = await createShop(2, 1)
  await write(100)
  expect(await fleet.spawn({ dieAtOffset: 50 }).exited).toBe('SIGKILL')
  expect(await readTopic(site.own('inbox'), '%o')).toEqual([])

  // Offsets are committed once a second, and this one dies at the next record, as soon as the first 100 are sent.
  const second = fleet.spawn({ dieAtOffset: 100 })
  await eventually(() => fleet.notes('charge').length).toBeGreaterThan(0)
  await kcat(['-P', '-t', topic], { input: JSON.stringify({ n: 100, topic: paid }) })
  expect(await second.exited).toBe('SIGKILL')

  await fleet.start()
  await eventually(() => lagOf(group)).toBe(0)
  await eventually(async () => (await closedRuns(site.own('closed'))).size).toBe(101)
  expect((await readJson(paid)).map(({ n }) => n).sort((a, b) => a - b)).toEqual(range(101))
}, 120_000)
