import { randomUUID } from 'node:crypto'
import { connect } from 'odradek'
import { account, transfer } from './account.js'

const app = await connect({ domain: 'example-account', partitions: 1, logger: false })
await app.worker({ register: [account, transfer] })

// Accounts outlive this program, so each run opens new ones.
const [from, to] = [randomUUID(), randomUUID()]
const [checking, savings] = [app.actor(account, from), app.actor(account, to)]

await checking.deposit(100, { dedupeKey: 'payslip-1' })
console.log(`one deposit of 100, sent twice: ${await checking.deposit(100, { dedupeKey: 'payslip-1' })}`)

const withdrawals = await Promise.allSettled([checking.withdraw(70), checking.withdraw(70)])
console.log(`two withdrawals of 70 at once: ${withdrawals.map(({ status }) => status).join(', ')}`)

await app.execute(transfer, { from, to, cents: 20 })
console.log(`after a transfer of 20: checking ${await checking.balance()}, savings ${await savings.balance()}`)
await app.close()
