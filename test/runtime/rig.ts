// Apps on the embedded log, with a hand on the calls that they make to it.
import { App } from '#dist/app/app.js'
import { toSettings } from '#dist/app/settings.js'
import { openLocalLog } from '#dist/log/local/index.js'
import { LogError } from '#dist/log/log.js'
import { pino } from 'pino'
import { onTestFinished } from 'vitest'
import { createSite } from '../support/apps.js'
import { liveKeysOf, recordsIn } from './topics.js'

export const outage = () => new LogError('unavailable', 'The test has cut this call off.')

/** `target`, with each method that `hooks` names called through it as `hook(proceed, ...args)`. */
export function intercept(target, hooks) {
  return new Proxy(target, {
    get(_, name) {
      const member = target[name]
      if (typeof member !== 'function') return member
      const hook = Object.hasOwn(hooks, name) && hooks[name]
      return (...args) => (hook ? hook(() => member.apply(target, args), ...args) : member.apply(target, args))
    },
  })
}

export async function createRig(defaults = {}) {
  const site = await createSite('embedded', { partitions: 1, ...defaults })
  const log = await openLocalLog(site.options.dataDir)
  onTestFinished(() => log.close())
  const logger = pino({}, { write: (line) => site.logs.push(JSON.parse(line)) })

  return {
    ...site,
    log,
    /** An app whose log, and whose writers, go through these hooks. */
    async connectThrough({ writer = {}, ...hooks }, options = {}) {
      const openWriter = async (proceed) => intercept(await proceed(), writer)
      const hooked = intercept(await openLocalLog(site.options.dataDir), { openWriter, ...hooks })
      const app = new App({ ...toSettings({ ...site.options, logger, ...options }), createsUserTopics: true }, hooked)
      onTestFinished(() => app.close())
      return app
    },
    records: (topic) => recordsIn(log, topic),
    liveKeys: async () => liveKeysOf(await recordsIn(log, site.own('history'))),
  }
}

/** A promise, and the function that resolves it. */
export function latch() {
  let open
  const opened = new Promise((resolve) => (open = resolve))
  onTestFinished(() => open())
  return { opened, open }
}
