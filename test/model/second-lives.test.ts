// What must not leak from one run, or one life of a keyed actor, into the next.
import { actor, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { expectWaits, onEveryLog } from './stage.js'

onEveryLog((launch) => {
  test('a cancellation that the code has caught is not delivered again after continue-as-new', async () => {
    const stubborn = workflow({
      name: 'stubborn',
      async run(ctx, lap) {
        const woken = await ctx.receive(`lap-${Number(lap)}`).catch(({ name }) => name)
        return lap === 1 ? ctx.continueAsNew(2) : woken
      },
    })
    const { app } = await launch([stubborn])
    const run = await app.start(stubborn, 1)
    await run.cancel()
    await expectWaits(run, 'signal lap-2')
    await run.signal('lap-2', 'signalled')
    expect(await run.result()).toBe('signalled')
  })

  test('a retried parent waits for the child that it has cancelled, and then starts a new one', async () => {
    const lives = { child: 0, parent: 0 }
    const child = workflow({
      name: 'child',
      async run(ctx) {
        if ((await ctx.step('count', () => ++lives.child)) > 1) return 'second child'
        await ctx.handle('parent').signal('ready')
        return ctx.receive('never').finally(() => ctx.sleep(200))
      },
    })
    const parent = workflow({
      name: 'parent',
      retry: { maxAttempts: 2, initialDelay: 1 },
      async run(ctx) {
        const started = await ctx.start(child, undefined, { parentClose: 'cancel' })
        if ((await ctx.step('count', () => ++lives.parent)) > 1) return started.result()
        await ctx.receive('ready')
        throw new Error('first try')
      },
    })
    const { app } = await launch([parent, child])
    expect(await app.execute(parent, undefined, { id: 'parent' })).toBe('second child')
  })

  test('a deleted actor gets new idempotency keys, and what it starts outlives the call', async () => {
    const later = workflow({ name: 'later', run: (ctx) => ctx.receive('go') })
    const payer = actor({
      name: 'payer',
      initial: () => null,
      handlers: {
        pay: async (ctx) => [await ctx.step('pay', (step) => step.workflowIdempotencyKey), (await ctx.start(later)).id],
      },
    })
    const { app } = await launch([payer, later])
    const first = await app.actor(payer, 'k').pay()
    await app.handle(payer, 'k').delete()
    const second = await app.actor(payer, 'k').pay()
    expect(new Set([...first, ...second]).size).toBe(4)
    await app.handle(first[1]).signal('go', 'alive')
    expect(await app.handle(first[1]).result()).toBe('alive')
  })
})
