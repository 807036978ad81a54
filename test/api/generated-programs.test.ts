import { setTimeout as delay } from 'node:timers/promises'
import fc from 'fast-check'
import { CancelledError, TerminalError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { eventually } from '../support/apps.js'
import { stage } from './stage.js'

const ms = fc.integer({ min: 0, max: 15 })
const name = fc.constantFrom('a', 'b')
const { program } = fc.letrec((tie) => ({
  program: fc.oneof(
    { maxDepth: 4, depthSize: 'large' },
    fc.oneof(
      fc.record({ op: fc.constantFrom('step', 'fail', 'sleep', 'ticks', 'condition', 'child'), ms }),
      fc.record({ op: fc.constantFrom('receive', 'listen'), name, ms }),
      fc.record({ op: fc.constantFrom('publish', 'abort') }),
    ),
    { weight: 3, arbitrary: tie('group') },
  ),
  group: fc.record({
    op: fc.constantFrom('sequence', 'all', 'allSettled', 'race', 'any'),
    parts: fc.array(tie('program'), { minLength: 2, maxLength: 3 }),
  }),
}))
const messages = fc.array(
  fc.record({ kind: fc.constantFrom('signal', 'signal', 'signal', 'update', 'query', 'cancel'), name, ms }),
  { maxLength: 8 },
)

const child = workflow({ name: 'child', run: (ctx, wait) => ctx.sleep(wait).then(() => Math.random()) })

/** Receives are handed to the combinators as they are, so that they can lose races. */
function perform(ctx, node, state) {
  const { trace } = state
  const note = (value) => trace.push([node.op, value, Date.now(), Math.random()]) && value
  const start = (part) => perform(ctx, part, state)
  const abortSignal = node.ms % 2 ? state.controller.signal : undefined
  switch (node.op) {
    case 'receive':
      return ctx.receive(node.name, { timeout: 4 * node.ms, abortSignal })
    case 'listen':
      return Promise.resolve(ctx.onSignal(node.name, (value) => ctx.sleep(node.ms).then(() => note(value))))
    case 'condition': {
      const length = trace.length + (node.ms % 3)
      return ctx.condition(() => trace.length >= length, { timeout: 4 * node.ms, abortSignal }).then(note)
    }
    case 'child':
      return ctx.call(child, node.ms, { abortSignal }).then(note)
    case 'abort':
      state.controller.abort()
      state.controller = new AbortController()
      return Promise.resolve()
    case 'step':
      return ctx.step(`step ${trace.length}`, () => delay(node.ms, Math.random()), { abortSignal }).then(note)
    case 'fail':
      return ctx.step('fail', () => delay(node.ms).then(() => Promise.reject(new TerminalError('no'))))
    case 'sleep':
      return ctx.sleep(node.ms, { abortSignal }).then(note)
    case 'publish':
      return ctx.publish('out', { value: trace.length }).then(note)
    case 'ticks':
      return Array.from({ length: node.ms })
        .reduce((chain) => chain.then(), Promise.resolve())
        .then(note)
    case 'sequence':
      return node.parts.reduce((chain, part) => chain.then(() => start(part)).then(note, nameOf), Promise.resolve())
    case 'allSettled':
      return Promise.allSettled(node.parts.map(start)).then((all) => note(all.map(({ value }) => value)))
    default:
      return Promise[node.op](node.parts.map(start)).then(note)
  }
}
const nameOf = (error) => error.name
const allowCancellation = (error) => error instanceof CancelledError || Promise.reject(error)

function send(run, message, value) {
  if (message.kind === 'update') return run.update('note', value).catch(allowCancellation)
  if (message.kind === 'query') return run.query('length')
  return message.kind === 'cancel' ? run.cancel() : run.signal(message.name, value)
}

test('generated programs do the same in replay as they did live, and lose no signal', async () => {
  const passes = new Map()
  const interpreter = workflow({
    name: 'interpreter',
    async run(ctx, node) {
      const trace = []
      const receive = (mark) => ctx.receive(mark).catch(() => receive(mark))
      ctx.onQuery('length', () => Math.random() + trace.length)
      ctx.onUpdate('note', async (value) => trace.push(await ctx.step('note', () => value), Math.random()), {
        validate: () => Math.random(),
      })
      trace.push(await perform(ctx, node, { trace, controller: new AbortController() }).catch(nameOf))
      // The losers of races go on, so the trace is compared as it stands at a recorded point.
      await receive('mark')
      passes.set(ctx.id, [...(passes.get(ctx.id) ?? []), [...trace]])
      await receive('end')
    },
  })
  const { app, restart } = await stage('embedded', { register: [interpreter, child] })
  const cases = fc.sample(fc.record({ program, messages }), { seed: 1883, numRuns: 300 })
  const runs = await Promise.all(
    cases.map(async (each, index) => {
      const run = await app.start(interpreter, each.program, { id: `case-${index}` })
      for (const [value, message] of each.messages.entries())
        await delay(message.ms).then(() => send(run, message, value))
      await run.signal('mark')
      return run
    }),
  )
  await eventually(() => passes.size).toBe(cases.length)
  await restart()
  await Promise.all(runs.map((run) => run.signal('end')))
  for (const [index, run] of runs.entries()) {
    await eventually(() => run.describe(), 10_000).toMatchObject({ id: run.id, status: 'completed' })
    const [live, ...replays] = passes.get(run.id)
    expect({ ...cases[index], replays }).toEqual({ ...cases[index], replays: [live] })
    const taken = (await run.history()).filter((event) => event.type === 'signalTaken').length
    expect(taken + (await run.describe()).unreadSignals).toBe(
      cases[index].messages.filter(({ kind }) => kind === 'signal').length + 2,
    )
  }
})
