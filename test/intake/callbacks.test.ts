import { activity } from 'odradek'
import { expect, test } from 'vitest'
import { eventually } from '../support/apps.js'
import { createIntake, expectParked } from './intake.js'

test('callbacks get the whole record, and choose what runs, under which id and with what input', async () => {
  const { app, topic, sendRecords, listen, expectInputs } = await createIntake()
  const records = []
  const worker = await listen({
    filter: async (record) => records.push(record) && record.value.amount > 0,
    id: ({ value }) => `order-${value.id}`,
    input: async ({ value }) => value.amount,
  })
  const timestamp = Date.now() - 1000
  const order = (id, amount) => ({ value: JSON.stringify({ id, amount }) })
  const first = { ...order(1, 10), key: 'k', headers: { trace: ['old', 'new'] }, timestamp: String(timestamp) }
  await sendRecords([first, order(2, 0), order(1, 11), order(3, 30)])
  await expectInputs([10, 30])
  await sendRecords([order(3, 31), order(4, 40)])
  await expectInputs([10, 30, 40])
  expect(records[0]).toEqual({
    topic,
    partition: 0,
    offset: '0',
    key: Buffer.from('k'),
    value: { id: 1, amount: 10 },
    headers: { trace: Buffer.from('new') },
    timestamp,
  })
  expect(records[1].key).toBeNull()
  expect(await app.handle('order-1').describe()).toMatchObject({ source: { offset: '0' } })
  expect(worker.health().receivers.r).toEqual({ skipped: 1, parked: 0 })
})

test('options choose the queue, the retries and what a repeated id does', async () => {
  const { app, send, listen, expectInputs } = await createIntake()
  const failing = activity({ name: 'note', run: ({ attempt }) => Promise.reject(new Error(`try ${attempt}`)) })
  await app.worker({ queue: 'other', register: [failing] })
  await listen({ id: () => 'a', input: ({ offset }) => offset, options: ({ value }) => value })
  await send({}, { queue: 'other', retry: { maxAttempts: 2, initialDelay: 0 } })
  await expectInputs(['0'])
  await send({}, { ifClosed: 'allow' })
  await expectInputs(['0', '3'])
  await eventually(() => app.handle('a', { queue: 'other' }).result().catch(String)).toBe('Error: try 2')
})

test('a callback that throws, or returns what cannot be used, parks that record alone', async () => {
  const { send, listen, expectInputs, at } = await createIntake()
  const callback =
    (name, good, bad) =>
    ({ value }) => {
      if (value === `${name} throws`) throw Object.freeze(new Error(value))
      if (value === `${name} rejects`) return Promise.reject(value)
      return value === `bad ${name}` ? bad : good
    }
  await listen({
    filter: callback('filter', true),
    id: callback('id', 'good', 17),
    input: callback('input', 'good', { run() {} }),
    options: callback('options', {}, { ifOpen: 'maybe' }),
  })
  const failures = ['filter', 'id', 'input', 'options'].flatMap((name) => [`${name} throws`, `${name} rejects`])
  await send(...failures, 'bad id', 'bad input', 'bad options', 'good')
  await expectInputs(['good'])
  for (const [offset, reason] of [...failures, /id.*17/, /input.*run/, /ifOpen/].entries()) {
    await expectParked(at(offset), reason)
  }
})
