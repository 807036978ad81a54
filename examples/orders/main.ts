// Pays a file of orders while a worker is killed and every record is delivered again, and checks that each is paid once.
import { fork, type ChildProcess } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { connect, NotFoundError, type App } from 'odradek'
import { Bank, type Charge } from './bank.js'
import { readOrderFile, type Line } from './order-file.js'
import { approved, audit, checkout, runIdOf, type Order } from './shop.js'

const SAMPLE = fileURLToPath(new URL('../../orders/orders.jsonl', import.meta.url))
const ROWS_MAX = 20

const domain = `orders-demo-${randomBytes(4).toString('hex')}`
const dataDir = mkdtempSync(join(tmpdir(), 'odradek-orders-'))
const bank = new Bank()
const workers: ChildProcess[] = []

process.on('exit', () => {
  for (const worker of workers) worker.kill('SIGKILL')
  rmSync(dataDir, { recursive: true, force: true, maxRetries: 3 })
})
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1))

function fail(message: string): never {
  console.error(message)
  process.exit(1)
}

/** With `dieAtCharge`, it is killed when the bank has taken that many payments, before it hears of the last. */
function startWorker(receiverName: string, dieAtCharge = Infinity) {
  const child = fork(new URL('worker.js', import.meta.url), [domain, dataDir, receiverName])
  const delivered = new Set<number>()
  workers.push(child)
  child.on('exit', () => child.killed || fail('A worker ended by itself.'))
  child.on('message', (message: { delivered: number } | { charge: Charge }) => {
    if ('delivered' in message) return void delivered.add(message.delivered)
    const receipt = bank.charge(message.charge)
    if (bank.payments.size >= dieAtCharge) child.kill('SIGKILL')
    else child.send({ key: message.charge.key, receipt })
  })
  return { child, delivered }
}

async function approve(app: App, orders: Order[]): Promise<void> {
  const headers = { signal: approved.name }
  const records = orders.map((order) => ({ key: runIdOf(order), value: { by: 'finance' }, headers }))
  await app.produce(`odradek.${domain}.default.signals`, records)
  console.log(`Published ${orders.length} approvals to the signals topic.`)
}

/** A run exists only once the receiver has come to its record. */
async function whenStarted<Value>(read: () => Promise<Value>): Promise<Value> {
  for (; ; await sleep(50)) {
    try {
      return await read()
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error
    }
  }
}

function printRows(rows: string[]): void {
  // The file's text must not reach the terminal as control codes.
  for (const row of rows.slice(0, ROWS_MAX)) console.log(`  ${row.replace(/\p{Cc}/gu, '?')}`)
  if (rows.length > ROWS_MAX) console.log(`  and ${rows.length - ROWS_MAX} more`)
}

/** Says why each line that started no run did not. */
async function explainUnused(app: App, lines: Line[], firstLines: Map<string, Line>): Promise<void> {
  const explain = async (line: Line, offset: number) => {
    const first = line.order && firstLines.get(line.order.id)!
    if (first)
      return first === line ? [] : `line ${line.number} repeats the id of line ${first.number}, and started nothing`
    const { error } = await whenStarted(() => app.handle(`replay:${domain}.orders-0-${offset}`).describe())
    return `line ${line.number} is parked: ${error?.message}`
  }
  printRows((await Promise.all(lines.map(explain))).flat())
}

async function main(file: string): Promise<void> {
  const lines = await readOrderFile(file)
  const firstLines = new Map<string, Line>()
  for (const line of lines) if (line.order && !firstLines.has(line.order.id)) firstLines.set(line.order.id, line)
  const orders = [...firstLines.values()].map(({ order }) => order!)
  if (orders.length === 0) {
    printRows(lines.slice(0, 3).map(({ number, problem }) => `line ${number}: ${problem}`))
    fail(`${file} has no orders. Each line must be UTF-8 JSON such as {"id":"A-1","amount":12.5}.`)
  }

  const app = await connect({ domain, dataDir, partitions: 4, logger: false })
  console.log(process.env.KAFKA_BROKERS ? `Using Kafka, under the domain ${domain}.` : 'Using the embedded log.')
  await Promise.all([app.createTopic(`${domain}.orders`), app.createTopic(`${domain}.paid`)])
  await app.produce(
    `${domain}.orders`,
    lines.map(({ bytes }) => ({ value: bytes, format: 'bytes' })),
  )
  await app.enqueue(audit, undefined, { id: 'audit' })
  console.log(`Wrote ${lines.length} records to the orders topic.`)

  const half = Math.ceil(orders.length / 2)
  const first = startWorker('orders', half)
  const killed = once(first.child, 'exit')
  console.log('Started worker 1.')
  await approve(app, orders.slice(0, half))
  await killed
  console.log(
    `Killed worker 1 with SIGKILL, after the bank had taken ${half} payments and before it heard of the last.`,
  )

  // A receiver under a new name is handed the whole topic again.
  const second = startWorker('replay')
  console.log('Started worker 2, which takes over once worker 1 has dropped out of the group.')
  const valid = lines.filter(({ order }) => order).length
  while (second.delivered.size < valid) await sleep(20)
  console.log(`All ${valid} order records were delivered again.`)
  await approve(app, orders.slice(half))

  const results = await Promise.all(
    orders.map((order) => whenStarted(() => app.handle(checkout, runIdOf(order)).result())),
  )
  await app.produce(`${domain}.paid`, { value: null })
  const published = await app.handle(audit, 'audit').result()
  printRows(orders.map(({ id, amount }, index) => `${id}  ${amount}  ${results[index]}`))
  await explainUnused(app, lines, firstLines)
  await app.close()

  const paidOrders = new Set([...bank.payments.values()].map(({ id }) => id)).size
  console.log(`The bank took ${bank.payments.size} payments for ${paidOrders} orders, and knew each repeat by its key.`)
  console.log(`The paid topic holds ${published.records} records for ${published.orders} orders.`)
  const counts = [bank.payments.size, paidOrders, published.records, published.orders]
  if (counts.some((count) => count !== orders.length)) fail(`Each of these should be ${orders.length}.`)
  console.log(`Each of the ${orders.length} orders was paid once.`)
  second.child.kill('SIGTERM')
}

await main(process.argv[2] ?? SAMPLE).catch((error: Error) => fail(error.message))
