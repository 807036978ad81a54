import { expect, test } from 'vitest'
import { createRig } from './rig.js'

test("a client whose maxPayload is too large for the queue's topics is refused", async () => {
  const rig = await createRig()
  await (await rig.connect()).enqueue('job')
  const client = await rig.connect({ maxPayload: 2_000_000 })
  await expect(client.enqueue('job', 'x'.repeat(1_048_200))).rejects.toThrow(/max\.message\.bytes/)
})
