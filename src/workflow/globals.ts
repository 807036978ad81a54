// Wraps the globals that workflow code may use, so that they replay. Anywhere else they behave as before.
import crypto, { type UUID } from 'node:crypto'
import { syncBuiltinESMExports } from 'node:module'
import { v4 as uuidV4 } from 'uuid'
import { gateReceives } from './receive.js'
import { activeRun } from './windows.js'

let isWrapped = false

export function wrapGlobals(): void {
  if (isWrapped) return
  isWrapped = true
  wrapDate()
  wrapRandomness()
  wrapCombinator('race')
  wrapCombinator('any')
}

function wrapDate(): void {
  const RealDate = Date
  const realNow = RealDate.now.bind(RealDate)
  RealDate.now = () => activeRun()?.now ?? realNow()
  const wrapper: DateConstructor = new Proxy(RealDate, {
    apply: () => new RealDate(RealDate.now()).toString(),
    construct(_, args, newTarget) {
      const run = args.length === 0 ? activeRun() : undefined
      return Reflect.construct(RealDate, run ? [run.now] : args, newTarget === wrapper ? RealDate : newTarget) as Date
    },
  })
  globalThis.Date = RealDate.prototype.constructor = wrapper
}

function wrapRandomness(): void {
  const realRandom = Math.random.bind(Math)
  Math.random = () => activeRun()?.random() ?? realRandom()

  const realUuid = crypto.randomUUID
  crypto.randomUUID = globalThis.crypto.randomUUID = (options?: crypto.RandomUUIDOptions) => {
    const run = activeRun()
    if (!run) return realUuid(options)
    return uuidV4({ random: Uint8Array.from({ length: 16 }, () => run.random() * 256) }) as UUID
  }
  // Named imports of node:crypto hold their own copy.
  syncBuiltinESMExports()
}

function wrapCombinator(name: 'race' | 'any'): void {
  const real = Reflect.get(Promise, name) as (this: unknown, entries: Iterable<unknown>) => Promise<never>
  Promise[name] = function (this: unknown, entries: Iterable<unknown>) {
    const isGated = activeRun() !== undefined && typeof entries?.[Symbol.iterator] === 'function'
    return real.call(this, isGated ? gateReceives([...entries], name) : entries)
  }
}
