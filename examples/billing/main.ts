// One short month, in real time. `test/examples/billing.test.ts` lives through years on a virtual clock.
import { connect } from 'odradek'
import { balance, billing, changePlan, charge, ended, newAccount, remind, used } from './billing.js'

const app = await connect({ domain: 'example-billing', partitions: 1, logger: false })
await app.createTopic('invoices.paid')
await app.worker({ register: [billing, charge, remind] })

const customer = await app.start(billing, newAccount('basic', new Date()))
await customer.signal(used, 700)
await customer.signal(used, 500)
console.log(`accrued on basic: ${(await customer.query(balance)).accruedCents} cents`)

await customer.update('changePlan', 'gold').catch((error: Error) => console.log(`refused: ${error.message}`))
const plan = await customer.update(changePlan, 'pro')
console.log(`accrued on ${plan}: ${(await customer.query(balance)).accruedCents} cents`)

await customer.signal(ended)
console.log(`the subscription has ${await customer.result()}`)
await app.close()
