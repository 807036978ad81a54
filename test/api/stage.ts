// What the tests of the public API share.
import type { ConnectOptions, Handle, WorkerOptions } from 'odradek'
import { createSite, eventually, type LogName } from '../support/apps.js'

/** An app with one worker that can be replaced, as a deploy would. */
export async function stage(log: LogName, options: WorkerOptions, connectOptions?: ConnectOptions) {
  const site = await createSite(log, connectOptions)
  const app = await site.connect()
  const launch = (changes?: WorkerOptions) => app.worker({ grace: 0, handleSignals: false, ...options, ...changes })
  const staged = {
    site,
    app,
    worker: await launch(),
    /** `meanwhile` runs while no worker is up. */
    restart: async (changes?: WorkerOptions, meanwhile?: () => Promise<unknown>) => {
      await staged.worker.stop()
      await meanwhile?.()
      staged.worker = await launch(changes)
    },
  }
  return staged
}

/** Holds activities up until the test lets them go. */
export function gate() {
  let open!: () => void
  const opened = new Promise<void>((resolve) => (open = resolve))
  return { open, opened }
}

export const aborted = (signal: AbortSignal) =>
  new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)))

export const errorOf = (promise: Promise<unknown>) =>
  promise.then(
    (value) => Promise.reject(new Error('A rejection was expected, but a value came.', { cause: value })),
    (error) => error,
  )

export const expectStatus = (run: Handle, status: string) =>
  eventually(async () => (await run.describe()).status).toBe(status)

/** Each wait is its kind and name, as in `'signal go'`. */
export const expectWaits = (run: Handle, ...waits: string[]) =>
  eventually(async () => (await run.describe()).waitingOn.map(({ kind, name }) => `${kind} ${name}`)).toEqual(waits)

export const expectClockPast = (time: number) => eventually(() => Date.now()).toBeGreaterThan(time)

export const eventsOf = async (run: Handle, type: string) =>
  (await run.history()).filter((event) => event.type === type)
