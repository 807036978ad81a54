import { workflow } from 'odradek'
import { expect, test } from 'vitest'
import { expectWaits, onEveryLog } from './stage.js'

const original = workflow({ name: 'flow', run: (ctx) => ctx.sleep(1).then(() => ctx.receive('wake')) })
const fixed = workflow({
  name: 'flow',
  async run(ctx) {
    const taken = []
    const branch = async (release) => taken.push(await ctx.step(release, () => release))
    if (ctx.hasRelease('fix_1')) await branch('fix_1')
    await ctx.sleep(1)
    await ctx.receive('wake')
    if (ctx.hasRelease('fix_1')) await branch('fix_1')
    if (ctx.hasRelease('fix_2')) await branch('fix_2')
    await ctx.receive('end')
    return taken
  },
})

onEveryLog((launch) => {
  test('an older run skips the release that it has passed and takes the later one; a new run takes both', async () => {
    const { app, restart } = await launch([original])
    const older = await app.start('flow')
    await expectWaits(older, 'signal wake')
    await restart({ register: [fixed] })
    const runs = [older, await app.start('flow')]
    await Promise.all(runs.map((run) => run.signal('wake').then(() => expectWaits(run, 'signal end'))))
    await restart({ register: [fixed] })
    const results = await Promise.all(runs.map((run) => run.signal('end').then(() => run.result())))
    expect(results).toEqual([['fix_2'], ['fix_1', 'fix_1', 'fix_2']])
  })
})
