// Apps for one test: on a domain of their own, and closed when the test ends.
import { randomBytes } from 'node:crypto'
import { App } from '#dist/app/app.js'
import { toSettings } from '#dist/app/settings.js'
import { MemoryCluster, openMemoryLog } from '#dist/log/local/index.js'
import { connect, type ConnectOptions } from 'odradek'
import { pino } from 'pino'
import { expect, onTestFinished } from 'vitest'
import { sharedBrokers } from './kafka.js'
import { scratchDir } from './processes.js'

export const LOGS = ['embedded', 'kafka'] as const
export type LogName = (typeof LOGS)[number] | 'memory'

/** Waits until what `read` gives passes the matcher that follows. */
export const eventually = <Value>(read: () => Value | Promise<Value>, timeout = 30_000) =>
  expect.poll(read, { timeout, interval: 25 })

/** One application's corner of a log. `defaults` apply to every app that it connects. */
export async function createSite(log: LogName, defaults: ConnectOptions = {}) {
  const domain = `t${randomBytes(5).toString('hex')}`
  const dir = await scratchDir('site')
  onTestFinished(() => dir.remove())
  /** Plain data, so that a child process can connect with it too. */
  const options = {
    domain,
    dataDir: dir.path,
    partitions: 2,
    ...(log === 'kafka' && { kafka: { brokers: sharedBrokers() } }),
    ...defaults,
  }
  /** What the apps have logged, from `info` up. */
  const logs: Record<string, unknown>[] = []
  const logger = pino({}, { write: (line) => logs.push(JSON.parse(line)) })
  const cluster = log === 'memory' ? new MemoryCluster() : undefined
  const open = async (given: ConnectOptions) =>
    cluster ? new App(toSettings(given), await openMemoryLog(cluster)) : connect(given)

  return {
    domain,
    options,
    logs,
    cluster,
    /** A name for a topic of this test's own. */
    topic: (name: string) => `${domain}-${name}`,
    /** The name of one of the default queue's topics or groups. */
    own: (role: string) => `odradek.${domain}.default.${role}`,
    async connect(more: ConnectOptions = {}) {
      // With KAFKA_BROKERS set, connect would choose Kafka. It reads the variable before its first await.
      const brokers = process.env.KAFKA_BROKERS
      delete process.env.KAFKA_BROKERS
      const connecting = open({ ...options, logger, ...more })
      if (brokers) process.env.KAFKA_BROKERS = brokers
      const app = await connecting
      onTestFinished(() => app.close())
      return app
    },
  }
}
