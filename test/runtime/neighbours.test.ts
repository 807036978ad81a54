import { partitionFor } from '#dist/core/partitioning.js'
import { activity, receiver, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { range } from '../faults/fleet.js'
import { createSite, eventually } from '../support/apps.js'
import { createRig } from './rig.js'

const measure = activity({ name: 'measure', run: (_, text) => text.length })

test('a payload too large for another queue fails its own call or is parked, and holds up no other', async () => {
  const rig = await createRig()
  await (await rig.connect()).worker({ register: [measure] })
  const app = await rig.connect({ maxPayload: 4e6, domain: `${rig.domain}-large` })
  const sender = workflow({
    name: 'sender',
    async run(ctx, length) {
      await ctx.handle('someone', { domain: rig.domain }).signal('text', 'x'.repeat(length))
      return ctx.call(measure, 'x'.repeat(length), { domain: rig.domain })
    },
  })
  await app.worker({ register: [sender] })

  await expect(app.execute(sender, 2e6)).rejects.toMatchObject({
    code: 'LIMIT',
    message: expect.stringMatching(/too large for queue/),
  })
  expect(await app.execute(sender, 5)).toBe(5)
  const parked = rig.logs.find(({ id }) => id?.startsWith('outbox:'))
  expect((await app.handle(parked.id).history())[0].input).toHaveLength(2e6)
})

test('a worker that has declined one partition goes on serving the others', async () => {
  const rig = await createRig({ partitions: 2 })
  const app = await rig.connect()
  const statuses = []
  let rejoinAsEvicted
  function joinGroup(proceed, group, _, member) {
    const membership = proceed()
    if (!group.endsWith('workers')) return membership
    statuses.push(() => JSON.parse(member.status()))
    rejoinAsEvicted = () => [member.onEvicted(), membership.rejoin()]
    return membership
  }
  const worker = await (await rig.connectThrough({ joinGroup })).worker({ register: [measure] })
  await rig.log.append({ topic: rig.own('inbox'), partition: 0 }, [{ key: 'odradek/2', value: Buffer.from('later') }])
  await eventually(() => statuses[0]().declined).toEqual([0])

  rejoinAsEvicted()
  const id = range(10)
    .map(String)
    .find((each) => partitionFor(each, 2) === 1)
  expect(await app.execute(measure, 'abc', { id })).toBe(3)
  await eventually(() => worker.health().problems).toEqual([expect.stringMatching(/later release/)])
})

test("signals that reached a receiver's topic in time win over timeouts that passed while no worker was up", async () => {
  const site = await createSite('kafka', { partitions: 4 })
  const [app, topic] = [await site.connect(), site.topic('approvals')]
  await app.createTopic(topic, { partitions: 2 })
  const waiting = workflow({
    name: 'waiting',
    run: async (ctx, until) => (await ctx.receive('ok', { timeout: until - Date.now() })) ?? 'expired',
  })
  const options = {
    register: [waiting],
    receivers: [receiver({ name: 'approvals', topic, from: 'beginning', signal: 'ok' })],
  }
  const first = await app.worker(options)
  const until = Date.now() + 8000
  const runs = await Promise.all(range(3000).map(() => app.start(waiting, until)))
  await first.stop()

  await app.produce(
    topic,
    runs.map(({ id }) => ({ key: id, value: 'approved' })),
  )
  await eventually(() => Date.now()).toBeGreaterThan(until)
  await app.worker(options)
  expect(new Set(await Promise.all(runs.map((run) => run.result())))).toEqual(new Set(['approved']))
})
