import { setTimeout as sleep } from 'node:timers/promises'
import { activity, actor, NotFoundError, ReplayError, TerminalError, ValidationError, workflow } from 'odradek'
import { executeLocally } from 'odradek/testing'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'

const unreachable = () => Promise.reject(new TerminalError('The real code ran.'))
const flow = (run, more = {}) => workflow({ name: 'flow', run, ...more })

test('adopts the activities, children and actors that the code calls', async () => {
  const add = activity({ name: 'add', queue: 'math', run: (_, [a, b]) => a + b })
  const tally = actor({ name: 'tally', initial: () => 10, handlers: { add: (ctx, n) => (ctx.state += n) } })
  const child = workflow({ name: 'child', domain: 'other', run: (ctx, n) => ctx.actor(tally, 'k').add(n) })
  const parent = flow(async (ctx, n) => {
    await ctx.sleep('30d')
    const started = await ctx.start(child, await ctx.call(add, [n, 1]))
    return [await started.result(), new Date()]
  })
  expect(await executeLocally(parent, 1, { now: '2030-01-01' })).toEqual([12, new Date('2030-01-31')])
  expect(await executeLocally(add, [1, 2])).toBe(3)
})

describe('mocks', () => {
  test('replace activities, contracts, bare names, steps and children', async () => {
    const all = flow((ctx) =>
      Promise.all([
        ctx.call(activity({ name: 'real', run: unreachable }), 1),
        ctx.call(activity({ name: 'contract', queue: 'elsewhere' }), 2),
        ctx.call('bare', 3),
        ctx.step('closure', unreachable),
        ctx.call(workflow({ name: 'child', run: unreachable }), 5),
        ctx.call(workflow({ name: 'foreign', domain: 'other' }), 6),
        ctx.step('flow', unreachable),
      ]),
    )
    const echo = vi.fn(({ attempt }, input) => sleep(1, input ?? attempt))
    const names = ['real', 'contract', 'bare', 'closure', 'child', 'foreign', 'flow']
    const mocks = Object.fromEntries(names.map((name) => [name, echo]))
    expect(await executeLocally(all, undefined, { mocks })).toEqual([1, 2, 3, 1, 5, 6, 1])
    expect(echo).toHaveBeenCalledTimes(7)
  })

  test.each([
    ['an activity', activity({ name: 'failing', retry: { maxAttempts: 3 } }), 3],
    ['a child', workflow({ name: 'failing' }), 1],
    ['a child with retry', workflow({ name: 'failing', retry: { maxAttempts: 2 } }), 2],
  ])('of %s are retried as its definition says', async (_, definition, attempts) => {
    const failing = vi.fn(() => Promise.reject(new TypeError('no luck')))
    const calling = flow((ctx) => ctx.call(definition))
    await expect(executeLocally(calling, undefined, { mocks: { failing } })).rejects.toThrow('no luck')
    expect(failing).toHaveBeenCalledTimes(attempts)
  })

  test("are held to the definition's schemas", async () => {
    const price = activity({ name: 'price', output: z.number() })
    const calling = flow((ctx) => ctx.call(price))
    await expect(executeLocally(calling, undefined, { mocks: { price: () => 'free' } })).rejects.toThrow('schema')
  })
})

describe('a run that cannot go on rejects with the reason', () => {
  const buggy = (_, input) => input.missing.field

  test.each([
    ['a bug', flow(buggy, { timeouts: { run: '1h' } }), TypeError, /field/],
    ['a bug in a child', flow((ctx) => ctx.call(workflow({ name: 'child', run: buggy }), {})), TypeError, /field/],
    ['an await that is not durable', flow(() => sleep(1)), ReplayError, /not durable/],
    ['a name with no code', flow((ctx) => ctx.call('unheard')), NotFoundError, /"unheard"/],
    ['a contract with no mock', flow((ctx) => ctx.call(activity({ name: 'remote' }))), NotFoundError, /"remote"/],
    ['a signal that nobody sends', flow((ctx) => ctx.receive('go')), Error, /"flow" waits for signal "go"/],
    [
      'a step that blocks',
      flow((ctx) => ctx.step('s', () => Promise.reject(new RangeError('down')), { retry: { onExhausted: 'block' } })),
      RangeError,
      /down/,
    ],
  ])('%s', async (_, definition, errorClass, message) => {
    const error = await executeLocally(definition, {}).catch((thrown) => thrown)
    expect(error).toBeInstanceOf(errorClass)
    expect(error.message).toMatch(message)
  })
})

test('refuses what is no definition, and unknown options', async () => {
  const plain = flow(() => 1)
  await expect(executeLocally('flow')).rejects.toThrow(ValidationError)
  await expect(executeLocally(plain, undefined, { mock: {} })).rejects.toThrow(ValidationError)
})
