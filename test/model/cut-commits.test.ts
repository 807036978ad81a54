import { workflow } from 'odradek'
import { expect, test } from 'vitest'
import { createRig, outage } from '../runtime/rig.js'
import { range } from './stage.js'

test.each([1, 2, 4, 6])('a fan-out whose commit is cut at its batch %i starts each child once', async (cutAt) => {
  const ran = []
  const child = workflow({ name: 'child', run: (ctx, { index }) => ctx.step('note', () => ran.push(index) && index) })
  const parent = workflow({
    name: 'parent',
    run: (ctx) => Promise.all(range(40).map((index) => ctx.call(child, { index, padding: 'x'.repeat(60_000) }))),
  })
  let largeBatches = 0
  function append(proceed, _, records) {
    const bytes = records.reduce((sum, { value }) => sum + (value?.length ?? 0), 0)
    return bytes > 100_000 && ++largeBatches === cutAt ? Promise.reject(outage()) : proceed()
  }
  const app = await (await createRig()).connectThrough({ writer: { append } })
  await app.worker({ register: [parent, child], handleSignals: false })
  expect(await app.execute(parent)).toEqual(range(40))
  expect(largeBatches).toBeGreaterThan(cutAt)
  expect(ran.toSorted((a, b) => a - b)).toEqual(range(40))
})
