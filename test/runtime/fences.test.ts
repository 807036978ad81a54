import { decodeRecord, encodeRecord } from '#dist/codec/records.js'
import { activity, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { eventually } from '../support/apps.js'
import { createRig, latch } from './rig.js'

const wait = workflow({ name: 'wait', run: (ctx) => ctx.receive('go') })
const claim = (formatVersion) => ({
  key: 'claim/other',
  value: encodeRecord('Claim', { formatVersion, worker: 'other', schemas: [] }),
})

test("with the broker's fence gone, a write behind a later claim starts nothing and is ignored by readers", async () => {
  const rig = await createRig()
  const history = { topic: rig.own('history'), partition: 0 }
  const attempts = []
  const job = activity({ name: 'job', run: (ctx) => attempts.push(ctx.attempt) })
  const app = await rig.connect()
  await app.worker({ register: [job] })

  // An ordinary append takes no writer id, so only the offsets show that it happened.
  const claimOffset = await rig.log.append(history, [claim(1)])
  const run = await app.start(job)
  expect(await run.result()).toBe(1)
  expect(attempts).toEqual([1])
  expect((await run.history()).map(({ type }) => type)).toEqual(['started', 'attemptStarted', 'closed'])

  const chunks = (await rig.records(history.topic)).filter(
    ({ key, value }) => value && String(key).startsWith('chunk/'),
  )
  const starts = chunks.filter(({ value }) => decodeRecord('Chunk', value).events.firstSeq === 1)
  expect(starts.map(({ key }) => Number(String(key).split('/')[1]) < claimOffset)).toEqual([true, false])
})

test('no attempt starts and no caller hears back before the commit is acknowledged', async () => {
  const rig = await createRig()
  const [sent, acknowledged] = [latch(), latch()]
  const seen = []
  async function append(proceed, _, records) {
    const offset = await proceed()
    if (records.some(({ key }) => key.startsWith('chunk/'))) {
      sent.open()
      await acknowledged.opened
    }
    return offset
  }
  const app = await rig.connectThrough({ writer: { append } })
  await app.worker({ register: [activity({ name: 'job', run: () => seen.push('attempt') })] })

  const started = app.start('job').finally(() => seen.push('reply'))
  await sent.opened
  await new Promise((resolve) => setTimeout(resolve, 200))
  expect(seen).toEqual([])
  acknowledged.open()
  await (await started).result()
  expect(seen.sort()).toEqual(['attempt', 'reply'])
})

test('a worker declines a partition in a later format, and writes nothing to it', async () => {
  const rig = await createRig()
  const app = await rig.connect()
  await app.enqueue(wait)
  await rig.log.append({ topic: rig.own('history'), partition: 0 }, [claim(2)])
  await expect(app.worker({ register: [wait] })).rejects.toMatchObject({
    code: 'CONFIG',
    message: expect.stringMatching(/format 2.*Upgrade/),
  })
  expect(await rig.records(rig.own('history'))).toHaveLength(1)
})

test('an unreadable history record stops its partition loudly, and is not skipped', async () => {
  const rig = await createRig()
  const app = await rig.connect()
  await (await app.worker({ register: [wait] })).stop()
  await rig.log.append({ topic: rig.own('history'), partition: 0 }, [
    { key: 'chunk/0/99/x', value: Buffer.from('rubbish') },
  ])
  const worker = await app.worker({ register: [wait] })
  expect(worker.health()).toMatchObject({
    ok: false,
    partitions: [],
    problems: [expect.stringMatching(/history-0-\d+ is unreadable/)],
  })
})

test('commands that were deleted unread stop the partition', async () => {
  const rig = await createRig()
  const app = await rig.connect()
  await app.enqueue(wait)
  await app.enqueue(wait)
  await rig.log.trim({ topic: rig.own('inbox'), partition: 0 }, 1)
  await app.worker({ register: [wait] }).catch(() => {})
  await eventually(() => JSON.stringify(rig.logs)).toMatch(/no longer holds offset 0/)
  expect(await rig.liveKeys()).toEqual([])
})

test('the inbox is trimmed behind the committed position', async () => {
  const rig = await createRig()
  const app = await rig.connect()
  await app.worker({ register: [wait] })
  await app.start(wait)
  await eventually(() => rig.log.bounds({ topic: rig.own('inbox'), partition: 0 })).toEqual({ start: 1, end: 1 })
})
