import type { App } from '../app/app.js'
import type { Duration } from '../core/duration.js'
import { MemoryApp } from './memory-app.js'
import type { Code, TestOptions } from './options.js'
import type { PublishedRecord } from './published.js'
import { World } from './world.js'

/** An app on the real engine, in memory. Its clock moves only inside `advance`, `result` and `execute`. */
export interface TestApp extends App {
  /** The time on the virtual clock. */
  now(): Date

  /**
   * Moves the clock through each deadline on the way, and resolves once all that follows has happened.
   *
   * @example
   * await app.advance('30d')
   */
  advance(duration: Duration): Promise<void>

  /** The topic's records so far. Awaited, it first lets what is under way finish, as `advance(0)` does. */
  published<Value = unknown>(topic: string): PublishedRecord<Value>[] & PromiseLike<PublishedRecord<Value>[]>

  /**
   * Replaces the workers, as a deploy does: open runs are replayed. What is not given stays as it was.
   *
   * @example
   * await app.restart({ register: [checkoutV2, charge] })
   */
  restart(code?: Code): Promise<void>
}

/**
 * Opens an app with workers of its own, a log in memory and a virtual clock.
 *
 * @example
 * const app = await testApp({ register: [checkout], mocks: { charge: () => 'receipt-1' } })
 */
export async function testApp(options: TestOptions = {}): Promise<TestApp> {
  return MemoryApp.open(new World(options))
}
