import { types } from 'node:util'
import { contentKeys, describeInstance, isError } from './objects.js'
import { hasToJson, isPlainJson } from './plain-json.js'
import { Walk } from './walk.js'

/** Plain JSON for any consumer. What `JSON.stringify` would silently lose or change is refused. */
export function writeJson(value: unknown, what: string, maxBytes: number): string {
  if (isPlainJson(value, what, maxBytes)) return JSON.stringify(value)
  const walk = new Walk(what, maxBytes)
  return walk.run(() => write(value, walk))
}

function write(value: unknown, walk: Walk): string {
  switch (typeof value) {
    case 'string':
      return walk.quote(value)
    case 'boolean':
      return walk.literal(String(value))
    case 'number':
      if (!Number.isFinite(value)) walk.refuse(String(value), 'JSON has only finite numbers: use null or a string.')
      return walk.literal(String(value))
    case 'bigint':
      return walk.digits(value)
    case 'undefined':
      return walk.refuse('undefined', 'JSON has no such value: use null.')
    case 'object':
      return value === null ? walk.literal('null') : writeObject(value, walk)
    default:
      return walk.refuse(`a ${typeof value}`, 'Pass plain data instead.')
  }
}

function writeObject(value: object, walk: Walk): string {
  if (types.isDate(value)) {
    if (Number.isNaN(value.getTime())) walk.refuse('an invalid Date', 'Use a valid one, or null.')
    return walk.quote(value.toISOString())
  }
  const remedy = remedyForNonJson(value)
  if (remedy !== undefined) walk.refuse(describeInstance(value), remedy)

  return walk.inside(value, () => {
    if (hasToJson(value)) return write(value.toJSON(), walk)
    const parts: string[] = []
    if (Array.isArray(value)) {
      for (const item of value) parts.push(walk.at(parts.length, () => write(item, walk)))
      return `[${parts.join()}]`
    }
    for (const key of contentKeys(value, walk)) {
      const part = walk.at(key, () => {
        const name = walk.quote(key)
        const item: unknown = Reflect.get(value, key)
        return item === undefined ? '' : `${name}:${write(item, walk)}`
      })
      if (part !== '') parts.push(part)
    }
    return `{${parts.join()}}`
  })
}

function remedyForNonJson(value: object): string | undefined {
  if (types.isUint8Array(value)) return 'JSON has no bytes: convert them to base64 text, or use the format "bytes".'
  if (hasToJson(value)) return undefined
  if (types.isMap(value)) return 'JSON has no Map: convert it with Object.fromEntries.'
  if (types.isSet(value)) return 'JSON has no Set: convert it with Array.from.'
  if (isError(value)) return 'JSON has no Error: pick the fields to send, such as its name and message.'
  return undefined
}
