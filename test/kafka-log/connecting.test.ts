import { once } from 'node:events'
import net from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { ConfigError } from '#dist/core/errors.js'
import { sharedBrokers } from '../support/kafka.js'
import { freePort, LOOPBACK } from '../support/ports.js'
import { failureOf, open } from './fixture.js'

async function refusal(config) {
  const error = await failureOf(open(config))
  expect(error).toBeInstanceOf(ConfigError)
  return error.message
}

async function serve(onSocket) {
  const server = net.createServer((socket) => onSocket(socket.on('error', () => {}).resume())).listen(0, LOOPBACK)
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  return `${LOOPBACK}:${server.address().port}`
}

test('ports that nothing listens on are each named', async () => {
  const brokers = [`${LOOPBACK}:${await freePort()}`, `${LOOPBACK}:${await freePort()}`]
  const message = await refusal({ brokers })
  for (const broker of brokers) expect(message).toContain(`${broker}: connect ECONNREFUSED`)
  expect(message).toContain('Check that Kafka is running')
})

test('one broker that answers is enough', async () => {
  const log = await open({ brokers: async () => [await serve(() => {}), ...sharedBrokers()] })
  expect(await log.describeTopic('no-such-topic')).toBeUndefined()
})

test('a server that stays silent is given up, and its socket closed', async () => {
  const closings = []
  const address = await serve((socket) => closings.push(once(socket, 'close')))
  expect(await refusal({ brokers: [address], connectionTimeout: 300 })).toContain(address)
  expect(await Promise.all(closings)).toHaveLength(1)
})

test('a server that is not Kafka is named', async () => {
  const address = await serve((socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n'))
  expect(await refusal({ brokers: [address] })).toMatch(new RegExp(`${address}.*this is a Kafka listener`))
})

test.each([
  [{ brokers: [] }, 'there is no list of brokers'],
  [{ brokers: 'localhost:9092' }, 'there is no list of brokers'],
  [{ brokers: ['localhost'] }, '"localhost" is not a broker\'s address'],
  [{ brokers: ['localhost:99999'] }, '"localhost:99999" is not'],
  [{ brokers: ['kafka://ada:hunter2@localhost:9092'] }, '"...@localhost:9092" is not'],
  [{ brokers: () => Promise.reject(new Error('no lookup')) }, 'the brokers function threw: no lookup'],
  [{ requestTimeout: -1 }, 'requestTimeout must be a positive number'],
  [{ sasl: { username: 'ada' } }, 'needs a mechanism'],
])('bad setting %# is explained', async (config, explanation) => {
  expect(await refusal(config)).toContain(explanation)
})
