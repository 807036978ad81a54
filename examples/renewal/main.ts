import { connect } from 'odradek'
import { CardDeclined, chargeCard, notify, renew } from './renewal.js'

const app = await connect({ domain: 'example-renewal', partitions: 1, logger: false, errors: [CardDeclined] })
await app.worker({ register: [renew, chargeCard, notify] })

for (const subscription of [
  { id: 'subscription-1', card: 'valid', cents: 900 },
  { id: 'subscription-2', card: 'expired', cents: 900 },
]) {
  console.log(`${subscription.id} is ${await app.execute(renew, subscription)}`)
}
await app.close()
