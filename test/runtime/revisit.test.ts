import { setTimeout as sleep } from 'node:timers/promises'
import { workflow } from 'odradek'
import { expect, test } from 'vitest'
import { range } from '../faults/fleet.js'
import { eventually } from '../support/apps.js'
import { createRig } from './rig.js'

test('a take-over that changes thousands of runs cuts its commits to size', async () => {
  const rig = await createRig()
  const ids = range(4000).map((n) => String(n).padEnd(500, '-'))
  const app = await rig.connect()
  const first = await app.worker({})
  await Promise.all(ids.map((id) => app.enqueue('later', undefined, { id, delay: '1h' })))
  await app.handle(ids.at(-1)).describe()
  await first.stop()

  const slow = await rig.connectThrough({ writer: { append: (proceed) => sleep(300).then(proceed) } })
  await slow.worker({ register: [workflow({ name: 'later', run: async () => {} })] })
  await sleep(4000)
  expect(rig.logs.filter(({ level }) => level >= 50).map(({ err }) => err.message)).toEqual([])
  await eventually(async () => (await app.handle(ids.at(-1)).describe()).kind).toBe('workflow')
})
