import { NotFoundError, ValidationError, workflow } from 'odradek'
import { expect, test } from 'vitest'
import { errorOf, eventually, onEveryLog } from './stage.js'

const twice = workflow({
  name: 'twice',
  run: (ctx, isSecond) => (isSecond ? ctx.receive('go') : ctx.continueAsNew(true)),
})

onEveryLog((launch) => {
  test('delete erases every run of a closed id from both topics, and frees the id', async () => {
    const { app, restart, liveKeys } = await launch([twice])
    const run = await app.start(twice, false, { id: 'a' })
    expect(await errorOf(run.delete())).toBeInstanceOf(ValidationError)
    await run.signal('go', 'secret')
    await run.result()
    await eventually(() => liveKeys('closed')).toHaveLength(2)
    const copies = await liveKeys('closed')
    await run.delete()
    const expectGone = async () => {
      for (const handle of [run, app.handle('a')])
        for (const verb of ['describe', 'result', 'history', 'retry', 'delete'])
          expect(await errorOf(handle[verb]())).toBeInstanceOf(NotFoundError)
    }
    await expectGone()
    await eventually(async () => (await liveKeys('closed')).filter((key) => copies.includes(key))).toEqual([])
    await eventually(async () => (await liveKeys('history')).filter((key) => key.startsWith('chunk'))).toEqual([])
    await restart()
    await expectGone()

    await app.handle('a').signal('go', 'fresh')
    expect(await app.execute(twice, true, { id: 'a', ifClosed: 'reject' })).toBe('fresh')
    expect(await errorOf(run.result())).toBeInstanceOf(NotFoundError)
  })
})
