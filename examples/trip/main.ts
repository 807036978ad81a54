import { setTimeout as sleep } from 'node:timers/promises'
import { connect, type Handle } from 'odradek'
import { bookTrip, confirmed, release, reserve } from './trip.js'

const app = await connect({ domain: 'example-trip', partitions: 1, logger: false })
await app.worker({ register: [bookTrip, reserve, release] })

async function report(trip: Handle<string>): Promise<void> {
  const outcome = await trip.result().catch((error: Error) => error.name)
  console.log(`${(await trip.describe()).status}: ${outcome}`)
}

const lisbon = await app.start(bookTrip, 'Lisbon')
await lisbon.signal(confirmed, { by: 'the traveller' })
await report(lisbon)

await report(await app.start(bookTrip, 'Venice'))

const prague = await app.start(bookTrip, 'Prague')
while ((await prague.describe()).waitingOn[0]?.kind !== 'signal') await sleep(20)
await prague.cancel('plans have changed')
await report(prague)

await app.close()
