import { runInNewContext } from 'node:vm'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { PayloadCodec } from '#dist/codec/payload.js'
import * as library from '#dist/core/errors.js'

const { ConfigError, LimitError, RetryAfterError, TerminalError, TimeoutError, ValidationError } = library

class CardDeclined extends TerminalError {
  static constructed = 0
  constructor(card) {
    super(`Card ${card.last4} was declined.`)
    this.card = card
    CardDeclined.constructed++
  }
}

const maxBytes = 512 * 1024
const codec = new PayloadCodec({ maxBytes, errors: [CardDeclined] })
const stranger = new PayloadCodec({ maxBytes, errors: [] })
const encode = (value) => codec.encode(value, 'The input')
const roundTrip = (value) => codec.decode(encode(value))
const errorTrip = (thrown) => codec.decodeError(codec.encodeError(thrown))
const fieldsOf = (error) => Object.fromEntries(Object.entries(error))
const sparse = (length) => Object.assign([], { length })

function nest(levels, wrap, value = 1) {
  for (let level = 0; level < levels; level++) value = wrap(value)
  return value
}

describe('values', () => {
  test.each([
    [undefined, 'u'],
    [{ a: [1, 'é', null, true] }, 'j{"a":[1,"é",null,true]}'],
    [['date', 0], 'j["date",0]'],
    [{ a: undefined, b: ['date', -0] }, 'r{"a":["undefined"],"b":["array","date",["number","-0"]]}'],
    [new Set([NaN, -Infinity, -5n]), 'r["set",["number","NaN"],["number","-Infinity"],["bigint","-5"]]'],
    [new Map([[new Date(5), new Date(NaN)]]), 'r["map",["date",5],["date",null]]'],
    [[Buffer.from('hi'), new Uint8Array([0, 1, 2]).subarray(1)], 'r["array",["buffer","aGk="],["bytes","AQI="]]'],
    [
      [/a\/b/gi, new URL('https://a.test/b')],
      String.raw`r["array",["regexp","a\\/b","gi"],["url","https://a.test/b"]]`,
    ],
    [{ '\ud800': '\udc00' }, String.raw`j{"\ud800":"\udc00"}`],
  ])('are stored in a fixed form (%#)', (value, stored) => {
    expect(encode(value).toString()).toBe(stored)
    expect(codec.decode(Buffer.from(stored))).toStrictEqual(value)
  })

  test('of every kind come back as they were', () => {
    const text = fc.string({ unit: fc.nat(0xffff).map((unit) => String.fromCharCode(unit)) })
    const bytes = fc.uint8Array()
    const leaves = [fc.double(), fc.bigInt(), text, fc.date(), bytes, bytes.map((array) => Buffer.from(array))]
    const values = [...leaves, fc.constantFrom(undefined, null, true, 'array', 'error')]
    const anything = fc.anything({ key: text, values, withMap: true, withSet: true, maxDepth: 4, maxKeys: 4 })
    const property = fc.property(fc.oneof(anything, fc.jsonValue()), (value) => {
      expect(roundTrip(value)).toEqual(value)
    })
    fc.assert(property, { seed: 1, numRuns: 1000 })
  })

  test.each([1, 1n])('keep keys that name the prototype as ordinary keys, beside %s', (extra) => {
    const value = { ...JSON.parse('{"__proto__":{"admin":true},"constructor":{"prototype":1},"toJSON":2}'), extra }
    const back = roundTrip(value)
    expect(Object.entries(back)).toEqual(Object.entries(value))
    expect(Object.getPrototypeOf(back)).toBe(Object.prototype)
    expect({}.admin).toBeUndefined()
  })

  test('may be shared, sparse, without a prototype or from another realm', () => {
    const shared = { at: new Date(1) }
    expect(roundTrip([shared, shared])).toStrictEqual([shared, shared])
    expect(roundTrip(sparse(2))).toStrictEqual([undefined, undefined])
    expect(roundTrip(Object.assign(Object.create(null), { a: 1 }))).toStrictEqual({ a: 1 })
    const foreign = runInNewContext('[{}, new Date(1), new Map([[1, 2]])]')
    expect(roundTrip(foreign)).toStrictEqual([{}, new Date(1), new Map([[1, 2]])])
  })

  test('of a class become their toJSON, or else their fields', () => {
    class Decimal {
      #digits = '19.99'
      toJSON = () => this.#digits
    }
    class Row {
      id = 7n
      get label() {
        return `row ${this.id}`
      }
    }
    class Ping {}
    const hiddenToJson = Object.defineProperty({}, 'toJSON', { value: () => new Date(1) })
    const value = [new Decimal(), new Row(), new Ping(), hiddenToJson]
    expect(roundTrip(value)).toStrictEqual(['19.99', { id: 7n }, {}, new Date(1)])
  })
})

describe('refusals', () => {
  class Money {
    currency = 'EUR'
    #cents = 5
    get cents() {
      return this.#cents
    }
  }
  class Lazy {
    get id() {
      return 1
    }
  }
  const cycle = { items: [] }
  cycle.items.push({ owner: cycle })
  const unreadable = Object.defineProperty({}, 'total', { enumerable: true, get: () => JSON.parse('{') })

  test.each([
    [() => {}, 'The input is a function, which'],
    [{ order: { lines: [1, { 'on done': () => {} }] } }, 'has a function at order.lines[1]["on done"],'],
    [new Map([['k', new Set([Symbol()])]]), 'a symbol at get("k")[0],'],
    [new Map([[() => {}, 1]]), 'a function at keys()[0],'],
    [cycle, 'a cycle at items[0].owner,'],
    [{ user: Promise.resolve() }, 'Promise at user, which cannot be kept. Await it first.'],
    [[new WeakMap()], 'WeakMap at [0]'],
    [[new Float32Array(1)], 'Float32Array at [0]'],
    [[new ArrayBuffer(1)], 'ArrayBuffer at [0]'],
    [[new URLSearchParams('a=1')], 'URLSearchParams at [0]'],
    [[Object(1)], 'Number at [0]'],
    [{ price: new Money() }, 'Money with hidden state at price'],
    [{ row: new Lazy() }, 'Lazy with hidden state at row'],
    [{ where: { [Symbol('gt')]: 5 } }, 'only symbols for keys at where'],
    [{ cart: unreadable }, 'could not be read at cart.total'],
  ])('name what was found and where (%#)', (value, message) => {
    expect(() => encode(value)).toThrow(ValidationError)
    expect(() => encode(value)).toThrow(message)
  })

  test('come at exactly one byte over the limit', () => {
    const fits = `${'é'.repeat(1000)}${'x'.repeat(maxBytes - 2003)}`
    expect(encode(fits)).toHaveLength(maxBytes)
    expect(() => encode(`${fits}x`)).toThrow(LimitError)
    expect(encode(Buffer.alloc(390_000)).length).toBeLessThan(520_020)
  })

  test.each([
    ['shared arrays', () => nest(100, (value) => [value, value])],
    ['shared maps', () => nest(100, (value) => new Map([[value, value]]))],
    ['shared errors', () => nest(100, (value) => Object.assign(new Error(), { a: value, b: value }))],
    ['a sparse array', () => sparse(2 ** 32 - 1)],
    ['bytes', () => Buffer.allocUnsafe(600_000_000)],
    ['a bigint', () => 1n << 200_000_000n],
  ])('do not wait to encode all of %s', (_, make) => {
    expect(() => encode(make())).toThrow(/The input is over the limit of 524288 bytes/)
  })

  test.each([(value) => [value], (value) => new Set([value])])('come past 256 levels (%#)', (wrap) => {
    expect(encode(roundTrip(nest(256, wrap)))).toEqual(encode(nest(256, wrap)))
    expect(() => encode(nest(257, wrap))).toThrow(LimitError)
    expect(() => encode(nest(100_000, wrap))).toThrow('more than 256 levels')
  })

  test('meet bytes that this version did not write', () => {
    for (const text of ['', 'z1', 'u1']) expect(() => codec.decode(Buffer.from(text))).toThrow(ConfigError)
    for (const text of ['j{', 'r["later"]']) expect(() => codec.decode(Buffer.from(text))).toThrow(ValidationError)
  })
})

describe('errors', () => {
  test('are read from a fixed form', () => {
    const stored = 'r["error",["odradek.TimeoutError"],{"name":"TimeoutError","message":"Late."},{"kind":"wait"}]'
    const error = codec.decodeError(Buffer.from(stored))
    expect(error).toBeInstanceOf(TimeoutError)
    expect([String(error), fieldsOf(error)]).toEqual(['TimeoutError: Late.', { kind: 'wait' }])
  })

  test.each([
    ...[Error, TypeError, RangeError, SyntaxError].map((BuiltIn) => new BuiltIn('No.', { cause: new Set([1n]) })),
    ...library.libraryErrors.map((Own) => (Own === RetryAfterError ? new Own(new Date(9)) : new Own('wait'))),
    new AggregateError([new TypeError('a'), 'b'], 'Both.', { cause: new Error('c') }),
    new CardDeclined({ last4: '4242' }),
  ])('keep their class and all their fields: %s', (error) => {
    const constructed = CardDeclined.constructed
    for (const back of [errorTrip(error), roundTrip({ error }).error]) {
      expect(Object.getPrototypeOf(back)).toBe(Object.getPrototypeOf(error))
      expect(fieldsOf(back)).toStrictEqual(fieldsOf(error))
      for (const key of ['name', 'message', 'stack', 'cause', 'errors']) expect(back[key]).toStrictEqual(error[key])
    }
    expect(CardDeclined.constructed).toBe(constructed)
  })

  test('fall back on the nearest known class, and regain their own later', () => {
    const relayed = stranger.decodeError(stranger.encodeError(new CardDeclined({ last4: '4242' })))
    expect(Object.getPrototypeOf(relayed)).toBe(TerminalError.prototype)
    expect(codec.decodeError(stranger.encodeError(relayed))).toBeInstanceOf(CardDeclined)
  })

  test("of another package do not pass for the library's", () => {
    const back = errorTrip(new (class LimitError extends Error {})('Slow down.'))
    expect(back).not.toBeInstanceOf(LimitError)
    const aborted = errorTrip(AbortSignal.abort().reason)
    expect([aborted.name, aborted.code]).toEqual(['AbortError', 20])
  })

  test('cannot be registered under one name twice', () => {
    const errors = [CardDeclined, class CardDeclined extends Error {}]
    expect(() => new PayloadCodec({ maxBytes, errors })).toThrow('two classes named CardDeclined')
  })

  test('lose only the fields that cannot be kept', () => {
    const error = Object.assign(new Error('No.'), { status: 502, request: { send() {} } })
    error.self = error
    Object.defineProperty(error, 'broken', { enumerable: true, get: () => JSON.parse('{') })
    Object.defineProperty(error, '__proto__', { enumerable: true, value: { admin: true } })
    const back = errorTrip(error)
    expect(Object.keys(back)).toEqual(['status', '__proto__'])
    expect([back.message, back.admin]).toEqual(['No.', undefined])
  })

  test.each([1024, maxBytes])('are trimmed to %i bytes, keeping what the runtime acts on', (limit) => {
    const small = new PayloadCodec({ maxBytes: limit, errors: [] })
    const error = new RetryAfterError(new Date(1e12), { cause: new TypeError('語'.repeat(2_000_000)) })
    Object.assign(error, { message: 'x'.repeat(2_000_000), body: Buffer.alloc(2_000_000), status: 429 })
    const bytes = small.encodeError(error)
    const back = small.decodeError(bytes)
    expect(bytes.length).toBeLessThanOrEqual(limit)
    expect(back).toBeInstanceOf(RetryAfterError)
    expect(fieldsOf(back)).toEqual({ code: 'RETRY_AFTER', retryAfter: new Date(1e12), status: 429 })
    expect([back.message, back.cause.message]).toEqual([
      expect.stringMatching(/^x+…$/),
      expect.stringMatching(/^語+…$/),
    ])
  })

  test('fit however they are shaped', () => {
    const wide = Object.fromEntries(Array.from({ length: 60_000 }, (_, index) => [`field${index}`, index]))
    const shapes = [
      { cause: nest(5000, (cause) => new Error('Inner.', { cause })) },
      { tree: nest(100, (value) => Object.assign(new Error(), { a: value, b: value })) },
      wide,
    ]
    for (const fields of shapes) {
      const bytes = codec.encodeError(Object.assign(new TerminalError('Outer.'), fields))
      expect(bytes.length).toBeLessThanOrEqual(maxBytes)
      expect(codec.decodeError(bytes)).toMatchObject({ message: 'Outer.', code: 'TERMINAL' })
    }
    const tiny = new PayloadCodec({ maxBytes: 70, errors: [] })
    expect(tiny.decodeError(tiny.encodeError(new TerminalError('Outer.')))).toBeInstanceOf(TerminalError)
  })

  test('are made from whatever else is thrown', () => {
    const { proxy, revoke } = Proxy.revocable({}, {})
    revoke()
    expect(errorTrip('Out of stock.').message).toBe('Out of stock.')
    expect(errorTrip(undefined).message).toBe('A value that is not an Error was thrown: undefined')
    expect(errorTrip({ code: 42 })).toMatchObject({ message: expect.stringContaining('code: 42'), cause: { code: 42 } })
    for (const thrown of [Symbol('odd'), () => {}, proxy]) expect(errorTrip(thrown).message).toMatch(/not an Error/)
  })
})
