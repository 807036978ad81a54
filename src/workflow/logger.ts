import type { Logger } from 'pino'
import { outsideWindow } from './windows.js'

/** Silent in replay, even when held on to. Lines get the real time, and use up none of the run's random numbers. */
export function replaySafeLogger(logger: Logger, isReplaying: () => boolean): Logger {
  return new Proxy(logger, {
    get(target, property) {
      const member: unknown = Reflect.get(target, property)
      if (typeof member !== 'function') return member
      return (...args: unknown[]): unknown => {
        if (typeof property === 'string' && property in target.levels.values && isReplaying()) return undefined
        const result: unknown = outsideWindow(() => Reflect.apply(member, target, args))
        return property === 'child' ? replaySafeLogger(result as Logger, isReplaying) : result
      }
    },
  })
}
