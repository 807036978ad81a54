// The parts of kafkajs that it neither exports nor types. This is why its version is pinned exactly.
import { createRequire } from 'node:module'
import type { ISocketFactory, Logger, Mechanism, SASLOptions } from 'kafkajs'

const require = createRequire(import.meta.url)

export type Debug = (fields: Record<string, unknown>, message: string) => void

export type ApiVersions = Record<number, { minVersion: number; maxVersion: number }>

export interface Exchange<Reply> {
  readonly request: { apiKey: number; apiVersion: number; encode(): Promise<{ buffer: Buffer }> }
  /** `decode` leaves error codes in place, one for each topic or partition. */
  readonly response: { decode(payload: Buffer): Promise<Reply> }
}

export interface KafkajsConnection {
  readonly sessionLifetime: { toNumber(): number }
  readonly requestQueue: { scheduleCheckPendingRequests(): void; maybeThrottle(): void }
  processData(chunk: Buffer): void
  connect(): Promise<unknown>
  send<Reply>(exchange: Exchange<Reply>): Promise<Reply>
  setVersions(versions: ApiVersions): void
  setSupportAuthenticationProtocol(supported: boolean): void
  authenticate(): Promise<void>
}

export function newConnection(options: Record<string, unknown>): KafkajsConnection {
  const Connection = require('kafkajs/src/network/connection') as new (options: unknown) => KafkajsConnection
  const connection = new Connection({ ...options, enforceRequestTimeout: false })
  // After one reply, this would wake the process every millisecond for ever. A handshake never queues a request.
  connection.requestQueue.scheduleCheckPendingRequests = () => {}
  connection.requestQueue.maybeThrottle = () => {}
  return connection
}

export function defaultSocketFactory(): ISocketFactory {
  return (require('kafkajs/src/network/socketFactory') as () => ISocketFactory)()
}

export function exchange<Reply>(api: string, version: number, fields?: object): Exchange<Reply> {
  type Definition = { protocol(options: { version: number }): (fields?: object) => Exchange<Reply> }
  return (require(`kafkajs/src/protocol/requests/${api}`) as Definition).protocol({ version })(fields)
}

/** The provider that kafkajs would use for a mechanism that is given as a function. */
export function authenticationProvider(sasl: SASLOptions | Mechanism): Mechanism['authenticationProvider'] {
  if ('authenticationProvider' in sasl) return sasl.authenticationProvider
  type Factory = (sasl: SASLOptions) => Mechanism['authenticationProvider']
  return (require('kafkajs/src/broker/saslAuthenticator/oauthBearer') as Factory)(sasl)
}

/** Every level goes to debug. The other fields are left out, because they hold the bytes of the SASL exchange. */
export function kafkajsLogger(debug: Debug): Logger {
  const log = (message: string, extra?: { broker?: unknown; error?: unknown }) =>
    debug({ broker: extra?.broker, error: extra?.error }, `kafkajs: ${message}`)
  const logger: Logger = { debug: log, info: log, warn: log, error: log, namespace: () => logger, setLogLevel() {} }
  return logger
}
