// Checks of what users pass in. Each returns the value, or throws a ValidationError that names it by `what`.
import { inspect } from 'node:util'
import { A_DURATION, parseDuration } from './duration.js'
import { ValidationError } from './errors.js'

export const ID_BYTES_MAX = 512
const NAME_BYTES_MAX = 200

export function invalid(what: string, expected: string, actual: unknown): ValidationError {
  const shown = inspect(actual, { depth: 0, maxStringLength: 80, maxArrayLength: 5, breakLength: Infinity })
  return new ValidationError(`${what} must be ${expected}. It was ${shown}.`)
}

export function checkOptions(options: unknown, known: readonly string[], what: string): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options))
    throw invalid(what, 'an object', options)
  for (const key in options) {
    if (known.includes(key)) continue
    throw new ValidationError(`${what} cannot have ${inspect(key)}. The options are: ${known.join(', ')}.`)
  }
}

export function checkDuration(duration: unknown, what: string): number {
  const ms = parseDuration(duration)
  if (ms === undefined) throw invalid(what, A_DURATION, duration)
  return ms
}

export function checkInteger(value: unknown, min: number, max: number, what: string): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value
  throw invalid(what, `a whole number from ${min} to ${max}`, value)
}

export function checkChoice<const Choice>(value: unknown, choices: readonly Choice[], what: string): Choice {
  if (choices.includes(value as Choice)) return value as Choice
  throw invalid(what, `one of ${choices.map((choice) => inspect(choice)).join(', ')}`, value)
}

export function checkFunction(value: unknown, what: string): void {
  if (typeof value !== 'function') throw invalid(what, 'a function', value)
}

// Control characters would garble terminals and keys, and a lone surrogate does not survive UTF-8.
const UNPRINTABLE = /[\p{Cc}\p{Cs}]/u

function checkText(text: unknown, bytesMax: number, what: string): string {
  if (typeof text === 'string' && text !== '' && text.length <= bytesMax && !UNPRINTABLE.test(text)) {
    if (text.length * 3 <= bytesMax || Buffer.byteLength(text) <= bytesMax) return text
  }
  throw invalid(what, `text of 1 to ${bytesMax} bytes with no control characters`, text)
}

export const checkId = (id: unknown, what: string): string => checkText(id, ID_BYTES_MAX, what)

/** The name of a definition, a step or a signal. */
export const checkName = (name: unknown, what: string): string => checkText(name, NAME_BYTES_MAX, what)

/** One part of a topic's or a group's name. It has no dot, so two different lists of parts never give one name. */
export function checkSegment(segment: unknown, what: string): string {
  if (typeof segment === 'string' && /^[\w-]{1,60}$/.test(segment)) return segment
  throw invalid(what, "1 to 60 letters, digits, '-' or '_'", segment)
}

export function checkTopic(topic: unknown, what: string): string {
  if (typeof topic === 'string' && /^(?!\.\.?$)[\w.-]{1,249}$/.test(topic)) return topic
  throw invalid(what, "a Kafka topic's name: 1 to 249 letters, digits, '.', '-' or '_'", topic)
}
