import net from 'node:net'
import { Kafka, logLevel } from 'kafkajs'
import pino from 'pino'
import { onTestFinished } from 'vitest'
import { openKafkaLog } from '#dist/log/kafka/index.js'
import { uniqueName } from '../log/contract/fixture.js'
import { sharedBrokers } from '../support/kafka.js'

export const silent = pino({ level: 'silent' })

export const Api = { produce: 0, fetch: 1, initProducerId: 22, addPartitions: 24, endTransaction: 26 }

/** Opens a log that is closed when the test ends. */
export async function open(config = {}, logger = silent) {
  const log = await openKafkaLog({ brokers: sharedBrokers(), ...config }, logger)
  onTestFinished(() => log.close())
  return log
}

export async function createTopic(log, { partitions = 1, settings = {}, topic = uniqueName() } = {}) {
  await log.createTopics([{ name: topic, partitions, settings }])
  return Array.from({ length: partitions }, (_, partition) => ({ topic, partition }))
}

export const failureOf = (call) =>
  call.then(
    () => Promise.reject(new Error('The call should have failed.')),
    (error) => error,
  )

/** One of stock kafkajs's clients, as an outsider. */
export async function connectStock(make, brokers = sharedBrokers()) {
  const client = make(new Kafka({ brokers, logLevel: logLevel.NOTHING, retry: { initialRetryTime: 20, retries: 20 } }))
  await client.connect()
  onTestFinished(() => client.disconnect())
  return client
}

/** A socket factory that lists the requests made through it, and can lose their replies. */
export function wiretap() {
  const tap = {
    requests: [],
    count: (api) => tap.requests.filter((request) => request.api === api).length,
    /** Called with each request. `'cut'` closes the socket in place of the reply, and `'mute'` never delivers it. */
    fate: (_request): string | undefined => undefined,
    once(api, fate) {
      tap.fate = (request) => {
        if (request.api !== api) return undefined
        tap.fate = () => undefined
        return fate
      }
    },
    socketFactory: ({ host, port, onConnect }) => {
      const socket = net.connect({ host, port }, onConnect)
      const [write, emit] = [socket.write.bind(socket), socket.emit.bind(socket)]
      let fate
      socket.write = (frame, ...rest) => {
        const request = { api: frame.readInt16BE(4), frame, socket }
        tap.requests.push(request)
        fate = tap.fate(request)
        return write(frame, ...rest)
      }
      socket.emit = (event, ...args) => {
        if (event !== 'data' || !fate) return emit(event, ...args)
        if (fate === 'cut') socket.destroy()
        return true
      }
      return socket
    },
  }
  return tap
}
