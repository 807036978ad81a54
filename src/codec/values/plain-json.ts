import { DEPTH_MAX, tooLarge } from './walk.js'

const NOT_PLAIN = -1

/**
 * Whether `JSON.parse(JSON.stringify(value))` gives the value back. It allocates nothing, and throws a `LimitError` as
 * soon as the text is sure to be too long. On `false`, a slower walk works out what is there.
 */
export function isPlainJson(value: unknown, what: string, maxBytes: number): boolean {
  let size: number
  try {
    size = addLeastSize(value, 0, maxBytes, 0)
  } catch {
    return false
  }
  if (size > maxBytes) throw tooLarge(what, maxBytes)
  return size !== NOT_PLAIN
}

function addLeastSize(value: unknown, size: number, maxBytes: number, depth: number): number {
  if (typeof value === 'string') return size + value.length + 2
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0) ? size + 1 : NOT_PLAIN
  if (typeof value === 'boolean' || value === null) return size + 4
  if (typeof value !== 'object' || depth === DEPTH_MAX || hasToJson(value)) return NOT_PLAIN

  if (Array.isArray(value)) {
    size += 1
    for (let index = 0; index < value.length; index++) {
      size = addLeastSize(value[index], size + 1, maxBytes, depth + 1)
      if (size === NOT_PLAIN || size > maxBytes) break
    }
    return size
  }

  if (Object.getPrototypeOf(value) !== Object.prototype) return NOT_PLAIN
  const sizeBefore = size
  for (const key in value) {
    size = addLeastSize((value as Record<string, unknown>)[key], size + key.length + 4, maxBytes, depth + 1)
    if (size === NOT_PLAIN || size > maxBytes) return size
  }
  return size === sizeBefore && Object.getOwnPropertySymbols(value).length > 0 ? NOT_PLAIN : size + 1
}

export function hasToJson(value: object): value is { toJSON(): unknown } {
  return typeof (value as { toJSON?: unknown }).toJSON === 'function'
}
