import { EventEmitter, once } from 'node:events'
import { connect } from 'odradek'
import { askApprovalAt, claimExpense, type Expense, type Verdict } from './approval.js'

const options = { domain: 'example-approval', partitions: 1, logger: false } as const
const desk = new EventEmitter()

const app = await connect(options)
await app.worker({
  register: [claimExpense, askApprovalAt({ submit: (request) => void desk.emit('request', request) })],
})

const requested = once(desk, 'request') as Promise<[Expense & { token: string }]>
const claim = await app.start(claimExpense, { item: 'a keyboard', cents: 8000 })
const [{ item, token }] = await requested
console.log(`approval is wanted for ${item}`)

// Any process can answer. It needs the token, and none of the code.
const backOffice = await connect(options)
await backOffice.completeActivity(token, { approved: true } satisfies Verdict)
await backOffice.close()

console.log(`the claim is ${await claim.result()}`)
await app.close()
