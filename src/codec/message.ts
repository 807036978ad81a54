import { LimitError } from '../core/errors.js'
import { sizeOfMessage } from '../core/sizes.js'
import { checkChoice, checkName, checkOptions, invalid } from '../core/validate.js'
import type { Message } from '../core/values.js'
import { encodeValue, type Format } from './formats.js'

export const FORMATS: readonly Format[] = ['json', 'text', 'bytes']

/** A record for a topic of yours. */
export interface OutgoingRecord {
  /** Picks the partition as Kafka's Java client does. */
  key?: string | Uint8Array | null
  /** Left out, the record is a tombstone. */
  value?: unknown
  headers?: Readonly<Record<string, string | Uint8Array | null>>
  /** Default `'json'`. */
  format?: Format
}

export function toMessage(record: OutgoingRecord, bytesMax: number, topic: string): Message {
  const what = `A record for "${topic}"`
  checkOptions(record, ['key', 'value', 'headers', 'format'], what)
  const { key, value, headers = {}, format = 'json' } = record
  checkChoice(format, FORMATS, 'format')
  if (Object.prototype.toString.call(headers) !== '[object Object]') throw invalid('headers', 'a plain object', headers)
  const isTombstone = value === undefined || (value === null && format !== 'json')
  const message = {
    key: toBytes(key, "A record's key"),
    value: isTombstone ? null : encodeValue(format, value, `The value of a record for "${topic}"`),
    headers: Object.entries(headers).map(([name, each]) => ({
      name: checkName(name, "A header's name"),
      value: toBytes(each, `Header "${name}"`),
    })),
  }
  const bytes = sizeOfMessage(message)
  if (bytes > bytesMax) {
    throw new LimitError(
      `${what} is ${bytes} bytes, and maxPayload is ${bytesMax}. Send a reference to the data instead.`,
    )
  }
  return message
}

function toBytes(value: unknown, what: string): Buffer | null {
  if (value === undefined || value === null) return null
  if (typeof value === 'string' || value instanceof Uint8Array) return Buffer.from(value)
  throw invalid(what, 'text or bytes', value)
}
