import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { Partition } from '#dist/runtime/partition/partition.js'
import { activity } from 'odradek'
import { onTestFinished, test } from 'vitest'
import { eventually } from '../support/apps.js'
import { createRig, outage } from './rig.js'

test('a partition that has failed is not kept in memory', async () => {
  setFlagsFromString('--expose-gc')
  const collect = runInNewContext('gc')
  const partitions = []
  const start = Reflect.get(Partition.prototype, 'start')
  onTestFinished(() => void (Partition.prototype.start = start))
  Partition.prototype.start = function (isHandOver) {
    partitions.push(new WeakRef(this))
    start.call(this, isHandOver)
  }
  const rig = await createRig()
  let fails = false
  const append = (proceed) => (fails ? ((fails = false), Promise.reject(outage())) : proceed())
  const app = await rig.connectThrough({ writer: { append } })
  const echo = activity({ name: 'echo', run: (_, input) => input })
  await app.worker({ register: [echo] })
  for (let round = 0; round < 8; round++) {
    await app.execute(echo, round)
    fails = true
    await app.execute(echo, round)
  }
  await eventually(() => (collect(), partitions.filter((each) => each.deref()).length), 3000).toBeLessThanOrEqual(2)
})
