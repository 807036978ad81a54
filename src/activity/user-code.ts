import { AsyncLocalStorage } from 'node:async_hooks'
import type { PayloadCodec } from '../codec/payload.js'

/** An attempt or a workflow's execution. */
export interface UserCode {
  onUnhandledRejection(reason: unknown): void
}

/** Whose code is running, if it is not the host's or the runtime's. */
export const userCode = new AsyncLocalStorage<UserCode | undefined>()

/** What user code threw, in its stored form: pino itself throws on an error that is frozen or has a throwing getter. */
export const loggable = (thrown: unknown, payloads: PayloadCodec): Error =>
  payloads.decodeError(payloads.encodeError(thrown))

let isClaiming = false

/**
 * Keeps a run's unhandled rejection from ending the process, and after it every worker that takes the run over. A
 * listener would silence the host's own rejections too, so this filters the event instead.
 */
export function claimRejections(): void {
  if (isClaiming) return
  isClaiming = true
  const claimed = new WeakSet<object>()
  const emit = process.emit.bind(process) as (event: string | symbol, ...args: unknown[]) => boolean
  process.emit = ((event: string | symbol, ...args: unknown[]) => {
    if (event === 'rejectionHandled' && claimed.has(args[0] as object)) return true
    const owner = event === 'unhandledRejection' ? userCode.getStore() : undefined
    if (!owner) return emit(event, ...args)
    claimed.add(args[1] as object)
    owner.onUnhandledRejection(args[0])
    return true
  }) as typeof process.emit
}
