import { AsyncLocalStorage } from 'node:async_hooks'
import { redirectConnect } from '../app/connect.js'
import { checkFunction } from '../core/validate.js'
import { MemoryApp } from './memory-app.js'
import type { TestOptions } from './options.js'
import { World } from './world.js'

const scoped = new AsyncLocalStorage<World>()
/** The latest is in force. */
const global: World[] = []

/**
 * Makes `connect` give test apps, which share one log and one clock. Gives the function that undoes it and closes them.
 *
 * @example
 * afterAll(local({ mocks: { charge: () => 'receipt-1' } }))
 */
export function local(options?: TestOptions): () => Promise<void>
/**
 * The same, only for `body` and what it calls. Its apps are closed when it ends.
 *
 * @example
 * await local({ register: [checkout, charge] }, () => placeOrder(order))
 */
export function local<Result>(options: TestOptions, body: () => Result): Promise<Awaited<Result>>
export function local(options: TestOptions = {}, body?: () => unknown): unknown {
  redirectConnect((given) => {
    const world = scoped.getStore() ?? global.at(-1)
    return world && MemoryApp.open(world, given)
  })
  if (body !== undefined) return runScoped(options, body)
  const world = createWorld(options)
  global.push(world)
  return () => {
    if (global.includes(world)) global.splice(global.indexOf(world), 1)
    return closeApps(world)
  }
}

async function runScoped(options: TestOptions, body: () => unknown): Promise<unknown> {
  checkFunction(body, 'The second argument of local')
  const world = createWorld(options)
  try {
    return await scoped.run(world, body)
  } finally {
    await closeApps(world)
  }
}

function createWorld(options: TestOptions): World {
  const world = new World(options)
  // The engine serves all tests of a process from shared queues, so an attempt would inherit any one's context.
  world.fleet.enclose = (code) => (ctx, input) => scoped.run(world, code, ctx, input)
  return world
}

async function closeApps({ apps }: World): Promise<void> {
  await Promise.all([...apps].map((app) => app.close()))
}
