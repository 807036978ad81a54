import { activity, actor, workflow, type App, type WorkflowContext } from 'odradek'
import { z } from 'zod'
import { account, balance, billing, changePlan, invoice, tip, topUp, usage } from './billing.js'

declare const app: App
declare const ctx: WorkflowContext
const run = app.handle(billing, 'a')

// @ts-expect-error The query's result is a number.
export const text: string = await run.query(balance)
// @ts-expect-error The query's argument is missing.
await run.query(invoice)
// @ts-expect-error The update's argument has another type.
await run.update(changePlan, { plan: 1 })
// @ts-expect-error A query is no update.
await run.update(balance)
// @ts-expect-error A sender gives what the schema takes, not what it makes.
await run.signal(tip, 5)
// @ts-expect-error The same, for an update.
await run.update(topUp, 5)
// @ts-expect-error The signal's value has another type.
await app.signalWithStart(billing, { customer: 'a' }, usage, { units: '1' }, { id: 'a' })
// @ts-expect-error It needs an id.
await app.signalWithStart(billing, { customer: 'a' }, usage, { units: 1 }, {})

// @ts-expect-error The handler's result is not the query's.
ctx.onQuery(balance, () => 'one')
// @ts-expect-error The handler's result is not the update's.
ctx.onUpdate(changePlan, async () => 'yes')
// @ts-expect-error The handler takes another value.
ctx.onSignal(usage, (units: number) => units)
// @ts-expect-error The child's input lacks a field.
await ctx.start(billing, {})
// @ts-expect-error There is no such choice.
await ctx.start(billing, { customer: 'a' }, { parentClose: 'keep' })
// @ts-expect-error A handle inside a workflow cannot reset.
await ctx.handle('a').reset({ to: 1 })

// @ts-expect-error The next run's input has another type.
workflow({ name: 'a', input: z.number(), run: (own) => own.continueAsNew('1') })
// @ts-expect-error The same, with declared types.
workflow<number, never>({ name: 'a', run: (own) => own.continueAsNew('1') })
// @ts-expect-error The result is not what the schema takes.
activity({ name: 'a', output: z.number(), run: () => 'one' })
// @ts-expect-error The same, for a workflow.
workflow({ name: 'a', input: z.string(), output: z.number(), run: async (_, given) => given })

// @ts-expect-error The call's input has another type.
await app.actor(account, 'a').deposit('1')
// @ts-expect-error There is no such handler.
await ctx.actor(account, 'a').withdraw(1)
// @ts-expect-error The state has no such field.
actor({ name: 'a', initial: () => ({ total: 0 }), handlers: { read: (own) => own.state.sum } })
// @ts-expect-error An actor cannot continue as new.
actor({ name: 'a', initial: () => 0, handlers: { roll: (own) => own.continueAsNew() } })
