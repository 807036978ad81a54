import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { workflow } from 'odradek'
import { test } from 'vitest'
import { eventually } from '../support/apps.js'
import { createRig } from './rig.js'

test('overdue timers fire though the cache has damaged one of their runs', async () => {
  const rig = await createRig()
  const woken = new Set()
  const nap = workflow({ name: 'nap', run: (ctx) => ctx.sleep('1s').then(() => void woken.add(ctx.id)) })
  const app = await rig.connect()
  const first = await app.worker({ register: [nap] })
  for (const input of ['a needle', 'hay', 'hay']) await app.start(nap, input)
  await first.stop()

  const pool = join(rig.options.dataDir, 'cache', rig.own('').slice(0, -1))
  await sleep(1200)
  const file = join(pool, readdirSync(pool)[0], '0', 'data.mdb')
  writeFileSync(file, readFileSync(file, 'latin1').replaceAll('a needle', 'a noodle'), 'latin1')
  await app.worker({ register: [nap] })
  await eventually(() => woken.size, 8000).toBe(3)
})
