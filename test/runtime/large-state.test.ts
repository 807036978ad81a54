import { actor } from 'odradek'
import { expect, test } from 'vitest'
import { createRig } from './rig.js'

test('a call whose result and state together fit no batch fails alone', async () => {
  const rig = await createRig({ maxPayload: 2_000_000 })
  const fill = (ctx, length) => (ctx.state = 'x'.repeat(length)).slice(10_000)
  const store = actor({ name: 'store', initial: () => '', handlers: { fill } })
  const app = await rig.connect()
  await app.worker({ register: [store] })
  await expect(app.actor(store, 'a').fill(1_400_000, { timeout: '5s' })).rejects.toMatchObject({ code: 'LIMIT' })
  expect(await app.actor(store, 'a').fill(10_001)).toBe('x')
})
