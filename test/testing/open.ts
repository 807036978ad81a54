import { testApp, type TestOptions } from 'odradek/testing'
import { onTestFinished } from 'vitest'

export const START = '2030-01-31T00:00:00.000Z'

/** A test app whose clock starts at `START`, closed when the test ends. */
export async function open(options: TestOptions = {}) {
  const app = await testApp({ now: START, ...options })
  onTestFinished(() => app.close())
  return app
}

export const elapsedOn = (app: { now(): Date }) => app.now().getTime() - Date.parse(START)

export const HOUR = 3_600_000
export const DAY = 24 * HOUR
