import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join as joinPath } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { describe, expect, test } from 'vitest'
import { Gate } from '#dist/log/local/gate.js'
import { openLocalLog } from '#dist/log/local/index.js'
import { eventually, join, readAll, records } from '../contract/fixture.js'
import { temporaryDirectories } from './directories.js'

const CHILD = fileURLToPath(new URL('child.mjs', import.meta.url))
const place = { topic: 'events', partition: 0 }
const newDirectory = temporaryDirectories()

async function setUp({ onTestFinished }) {
  const dataDir = newDirectory()
  const log = await openLocalLog(dataDir)
  onTestFinished(() => log.close())
  await log.createTopics([{ name: place.topic, partitions: 2, settings: {} }])

  function start(role) {
    const child = spawn(process.execPath, [CHILD, role, dataDir], { stdio: ['pipe', 'pipe', 'inherit'] })
    const reports = []
    createInterface(child.stdout).on('line', (line) => reports.push(JSON.parse(line)))
    const ended = once(child, 'close')
    async function kill() {
      child.kill('SIGKILL')
      await ended
    }
    onTestFinished(kill)
    const says = (report) => eventually(() => expect(reports.at(-1)).toEqual(report))
    return { child, reports, ended, kill, says }
  }

  /** A member here and one in a child, which joined first and so shares out. */
  async function startGroup() {
    const remote = start('member')
    await remote.says('child')
    const local = join(log, 'workers', place.topic, 'parent')
    await Promise.all([local.sees('child,parent'), remote.says('child,parent')])
    return { local, remote }
  }

  return { dataDir, log, start, startGroup }
}

async function expectAllKept(log, appenders) {
  const stored = await readAll(log, place)
  expect(stored.every((record, index) => record.offset === index)).toBe(true)
  const keyAt = (offset) => stored[offset]?.key.toString()
  const lost = appenders
    .flatMap(({ reports }) => reports)
    .filter(({ key, offset }) => keyAt(offset) !== key || keyAt(offset + 1) !== key)
  expect(lost).toEqual([])
  expect(new Set(stored.map((record) => record.key.toString())).size).toBe(stored.length / 2)
}

const appended = (appender, count) => eventually(() => expect(appender.reports.length).toBeGreaterThan(count))

describe('the embedded log, shared by processes', () => {
  test('keeps every acknowledged batch, whole and once, while its writers are killed', async (context) => {
    const { dataDir, log, start } = await setUp(context)
    await log.close()
    const appenders = []
    for (let round = 0; round < 4; round++) {
      const pair = [start('append'), start('append')]
      appenders.push(...pair)
      await appended(pair[0], 50)
      await pair[0].kill()
      await appended(pair[1], pair[1].reports.length + 50)
      await pair[1].kill()
    }
    const reopened = await openLocalLog(dataDir)
    context.onTestFinished(() => reopened.close())
    await expectAllKept(reopened, appenders)
  })

  test('loses no commit to a process that is opening the directory', async (context) => {
    const { log, start } = await setUp(context)
    const appenders = [start('append'), start('append')]
    await appended(appenders[0], 0)
    const exits = await Promise.all([1, 2, 3].map(() => start('reopen').ended))
    await Promise.all(appenders.map((appender) => appender.kill()))
    expect(exits.map(([code]) => code)).toEqual([0, 0, 0])
    await expectAllKept(log, appenders)
  })

  test('opens while other processes are closing it', async (context) => {
    const { log, start } = await setUp(context)
    await log.close()
    const exits = await Promise.all([1, 2, 3].map(() => start('reopen').ended))
    expect(exits.map(([code]) => code)).toEqual([0, 0, 0])
  })

  test('keeps a follower alive for a record from another process, and lets it exit on close', async (context) => {
    const { log, start } = await setUp(context)
    const follower = start('follow')
    await follower.says('following')
    await log.append(place, records('a'))
    expect(await follower.ended).toEqual([0, null])
    expect(follower.reports).toEqual(['following', ['a']])
  })

  test('drops a killed member without waiting for its session', async (context) => {
    const { local, remote } = await (await setUp(context)).startGroup()
    const killedAt = performance.now()
    await remote.kill()
    await local.sees('parent')
    expect(performance.now() - killedAt).toBeLessThan(7000)
    expect(local.partitions).toEqual([0, 1])
  })

  test.concurrent('drops a frozen member after its session, and takes it back when it thaws', async (context) => {
    const { dataDir, startGroup } = await setUp(context)
    const { local, remote } = await startGroup()
    // A process frozen in a commit would keep the write lock, so hold that lock while freezing it.
    const gate = new Gate(joinPath(dataDir, 'gate.mdb'))
    gate.hold(() => {
      remote.child.kill('SIGSTOP')
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50)
    })
    gate.close()
    const frozenAt = performance.now()
    await local.sees('parent')
    expect(performance.now() - frozenAt).toBeGreaterThan(3000)
    remote.child.kill('SIGCONT')
    await local.sees('child,parent')
    await eventually(() => expect(remote.reports.slice(-2)).toEqual(['evicted', 'child,parent']))
  })

  // Only Linux shows cheaply whether a silent process is stopped.
  test
    .runIf(process.platform === 'linux')
    .concurrent('keeps a member that is busy past its session', async (context) => {
      const { local, remote } = await (await setUp(context)).startGroup()
      const rounds = local.shares.length
      remote.child.stdin.write('11500\n')
      await remote.says('unblocked')
      expect(await local.membership.confirm()).toBe(true)
      expect(local.shares).toHaveLength(rounds)
    })
})
