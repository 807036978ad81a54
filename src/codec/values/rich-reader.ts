import type { ErrorClasses } from './error-classes.js'

type Fields = Record<string, unknown>

/** Turns parsed JSON in the rich encoding back into its value, reusing the parsed objects. */
export function revive(node: unknown, classes: ErrorClasses): unknown {
  if (typeof node !== 'object' || node === null) return node
  if (Array.isArray(node)) return reviveTagged(node, classes)
  const fields = node as Fields
  // Each key is already an own property, so assigning to `__proto__` sets that and not the prototype.
  for (const key of Object.keys(fields)) fields[key] = revive(fields[key], classes)
  return fields
}

function reviveTagged(node: readonly unknown[], classes: ErrorClasses): unknown {
  const text = node[1] as string
  switch (node[0]) {
    case 'array':
      return node.slice(1).map((item) => revive(item, classes))
    case 'set':
      return new Set(node.slice(1).map((item) => revive(item, classes)))
    case 'map': {
      const map = new Map<unknown, unknown>()
      for (let at = 1; at < node.length; at += 2) map.set(revive(node[at], classes), revive(node[at + 1], classes))
      return map
    }
    case 'undefined':
      return undefined
    case 'number':
      return Number(text)
    case 'bigint':
      return BigInt(text)
    case 'date':
      return new Date((node[1] as number | null) ?? NaN)
    case 'buffer':
      return Buffer.from(text, 'base64')
    case 'bytes':
      return new Uint8Array(Buffer.from(text, 'base64'))
    case 'regexp':
      return new RegExp(text, node[2] as string)
    case 'url':
      return new URL(text)
    case 'error': {
      const error = classes.instantiate(node[1] as string[])
      defineFields(error, revive(node[2], classes) as Fields, false)
      defineFields(error, revive(node[3], classes) as Fields, true)
      return error
    }
    default:
      throw new TypeError(`${JSON.stringify(node[0])} is not a known kind of value`)
  }
}

// Assignment would run the setters of the error's class.
function defineFields(error: Error, fields: Fields, enumerable: boolean): void {
  for (const [key, value] of Object.entries(fields)) {
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true })
  }
}
