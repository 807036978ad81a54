import { types } from 'node:util'
import { ValidationError } from '../core/errors.js'
import { readJson } from './values/json-reader.js'
import { writeJson } from './values/json-writer.js'

/** How the values on a user's own topic are written. */
export type Format = 'json' | 'text' | 'bytes'

/** Far above what a broker takes by default. It ends the walk of a value that would never finish. */
const JSON_CHARS_MAX = 16 * 1024 * 1024
const LONE_SURROGATE = /\p{Surrogate}/u

// It drops a leading byte order mark.
const utf8 = new TextDecoder('utf-8', { fatal: true })

export function decodeValue(format: Format, bytes: Buffer): unknown {
  switch (format) {
    case 'json':
      return decodeJson(decodeText(bytes))
    case 'text':
      return decodeText(bytes)
    case 'bytes':
      return Buffer.from(bytes)
  }
}

/** `what` begins the message of a refusal, as in `The value for "orders.paid"`. */
export function encodeValue(format: Format, value: unknown, what: string): Buffer {
  switch (format) {
    case 'json':
      return Buffer.from(writeJson(value, what, JSON_CHARS_MAX))
    case 'text':
      return encodeText(value, what)
    case 'bytes':
      if (types.isUint8Array(value)) return Buffer.from(value)
      throw new ValidationError(
        `${what} must be a Buffer or a Uint8Array for the format "bytes". Convert it, or use "json" or "text".`,
      )
  }
}

function decodeText(bytes: Buffer): string {
  try {
    return utf8.decode(bytes)
  } catch (cause) {
    const remedy = 'Have its producer write UTF-8, or read the topic with the format "bytes".'
    throw new ValidationError(`The value is not valid UTF-8. ${remedy}`, { cause })
  }
}

function decodeJson(text: string): unknown {
  try {
    return readJson(text)
  } catch (cause) {
    const problem = text === '' ? 'is empty, which is not JSON' : `is not valid JSON (${(cause as Error).message})`
    const remedy = 'Have its producer write JSON, or read the topic with the format "text" or "bytes".'
    throw new ValidationError(`The value ${problem}. ${remedy}`, { cause })
  }
}

function encodeText(value: unknown, what: string): Buffer {
  if (typeof value !== 'string') {
    throw new ValidationError(`${what} must be a string for the format "text". Convert it, or use "json" or "bytes".`)
  }
  if (LONE_SURROGATE.test(value)) {
    throw new ValidationError(`${what} has half of a surrogate pair, which UTF-8 cannot hold. Call toWellFormed on it.`)
  }
  return Buffer.from(value)
}
