import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { openKafkaLog } from '#dist/log/kafka/index.js'
import { SESSION_TIMEOUT_MS } from '#dist/log/kafka/protocol/groups.js'
import { eventually, gate, join, uniqueName } from '../log/contract/fixture.js'
import { sharedBrokers } from '../support/kafka.js'
import { endProcess, scratchDir, spawnTethered } from '../support/processes.js'
import { createTopic, silent } from './fixture.js'

const MEMBER_PROCESS = fileURLToPath(new URL('member-process.mjs', import.meta.url))

// These tests wait out session timeouts together, so each takes its clean-up from its own context.
async function newGroup({ onTestFinished }) {
  const log = await openKafkaLog({ brokers: sharedBrokers() }, silent)
  onTestFinished(() => log.close())
  const [{ topic }] = await createTopic(log, { partitions: 2 })
  const group = uniqueName()
  return { log, group, topic, joinHere: (name) => join(log, group, topic, name) }
}

/** The child joins first, which makes it the group's leader. */
async function groupLedByChild(context, stallMaxMs?) {
  const { group, topic, joinHere } = await newGroup(context)
  const argument = JSON.stringify({ brokers: sharedBrokers(), group, topic, stallMaxMs })
  const child = spawnTethered(process.execPath, [MEMBER_PROCESS, argument], { stdio: ['ignore', 1, 2, 'ipc'] })
  context.onTestFinished(() => endProcess(child))
  const heard = []
  child.on('message', (message) => heard.push(message))
  const says = (message) => eventually(() => expect(heard.at(-1)).toBe(message))
  await says('child')

  async function block() {
    const dir = await scratchDir('blocked')
    context.onTestFinished(() => dir.remove())
    const file = path.join(dir.path, 'resume')
    child.send({ blockUntilExists: file })
    await says('blocked')
    return () => writeFile(file, '')
  }
  return { child, heard, says, block, joinHere }
}

test.concurrent('a busy leader stays in, holds up no round, and starts none', async (context) => {
  const { heard, says, block, joinHere } = await groupLedByChild(context)
  const resume = await block()
  const parent = joinHere('parent')
  await parent.sees('child,parent')

  await sleep(SESSION_TIMEOUT_MS + 2000)
  expect(await parent.membership.confirm()).toBe(true)
  expect(parent.shares).toHaveLength(1)
  await resume()
  await says('child,parent')
  expect(heard).toEqual(['child', 'blocked', 'child,parent'])
})

test.concurrent('a member whose main thread hangs gives way, and comes back when it wakes', async (context) => {
  const { heard, says, block, joinHere } = await groupLedByChild(context, 4000)
  const parent = joinHere('parent')
  await says('child,parent')
  const resume = await block()
  await parent.sees('parent')
  await resume()
  await says('child,parent')
  expect(heard.slice(-3)).toEqual(['blocked', 'evicted', 'child,parent'])
})

test.concurrent('a frozen process is dropped, hears so when it resumes, and joins again', async (context) => {
  const { child, heard, says, joinHere } = await groupLedByChild(context)
  const parent = joinHere('parent')
  await says('child,parent')
  child.kill('SIGSTOP')
  await parent.sees('parent')
  child.kill('SIGCONT')
  await eventually(() => expect(heard.slice(-2)).toEqual(['evicted', 'child,parent']))
  await parent.sees('child,parent')
})

test.concurrent('a process ends by itself once its log is closed', async (context) => {
  const { child } = await groupLedByChild(context)
  child.send({})
  expect(await once(child, 'exit')).toEqual([0, null])
})

test.concurrent('a commit made during a round lands after it', async (context) => {
  const { log, group, topic, joinHere } = await newGroup(context)
  const member = joinHere('a')
  await member.sees('a')
  const [assigning, hold] = [gate(), gate()]
  member.beforeAssign = () => (assigning.open(), hold.opened)
  member.membership.rejoin()
  await assigning.opened
  const offsets = [{ partition: 1, offset: 7, metadata: 'seen' }]
  const committed = member.membership.commitOffsets(offsets)
  expect(await member.membership.confirm()).toBe(false)
  hold.open()
  await committed
  expect(await log.committedOffsets(group, topic)).toEqual(offsets)
})

test.concurrent('a leader whose assign throws is told, and another member shares out', async (context) => {
  const { joinHere } = await newGroup(context)
  const broken = joinHere('a')
  await broken.sees('a')
  const bug = new Error('a bug')
  broken.beforeAssign = () => Promise.reject(bug)
  await joinHere('b').sees('a,b')
  await broken.sees('a,b')
  expect(broken.errors).toContain(bug)
  expect(broken.evictions).toBe(0)
})
