// A worker process. `main.ts` starts it, and is told of each record that it is delivered.
import { connect, receiver } from 'odradek'
import { audit, charge, checkout, paid, runIdOf, toOrder } from './shop.js'

const [domain, dataDir, receiverName] = process.argv.slice(2) as [string, string, string]
const paidTopic = `${domain}.paid`

const orders = receiver({
  name: receiverName,
  topic: `${domain}.orders`,
  from: 'beginning',
  start: checkout,
  // The order's own id, so that even a second record of one order starts nothing.
  id: ({ value }) => runIdOf(toOrder(value)),
  input({ value, offset }) {
    process.send!({ delivered: Number(offset) })
    return { order: toOrder(value), paidTopic }
  },
})
const payments = receiver({ name: 'payments', topic: paidTopic, from: 'beginning', signal: paid, id: () => 'audit' })

process.on('disconnect', () => process.exit())
const app = await connect({ domain, dataDir, logger: false })
await app.worker({ register: [checkout, charge, audit], receivers: [orders, payments] })
