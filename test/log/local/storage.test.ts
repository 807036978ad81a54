import { readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join as joinPath } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { ConfigError } from '#dist/core/errors.js'
import { openLocalLog } from '#dist/log/local/index.js'
import { dataFile, LmdbStorage } from '#dist/log/local/lmdb-storage.js'
import { eventually, expectFailure, join, readAll, records, textsOf, watch } from '../contract/fixture.js'
import { temporaryDirectories } from './directories.js'

const place = { topic: 'events', partition: 0 }
const newDirectory = temporaryDirectories()

async function open(dataDir = newDirectory()) {
  const log = await openLocalLog(dataDir)
  onTestFinished(() => log.close())
  await log.createTopics([{ name: place.topic, partitions: 2, settings: {} }])
  return log
}

function spyOnCommits() {
  const spy = vi.spyOn(LmdbStorage.prototype, 'write')
  onTestFinished(() => spy.mockRestore())
  return spy
}

async function expectConfigError(dataDir, cause) {
  const error = await openLocalLog(dataDir).catch((thrown) => thrown)
  expect(error).toBeInstanceOf(ConfigError)
  expect(error.message).toContain(dataDir)
  expect(error.message).toMatch(cause)
}

describe('the data directory', () => {
  test('is created, and keeps records, topic ids and fences for the next opening', async () => {
    const dataDir = joinPath(newDirectory(), 'new.d', 'größe')
    const first = await open(dataDir)
    const info = await first.describeTopic(place.topic)
    await first.openWriter('owner')
    await (await first.openWriter('owner')).append(place, records('a'))
    await first.close()
    const second = await open(dataDir)
    await (await second.openWriter('owner')).append(place, records('b'))
    expect(await second.describeTopic(place.topic)).toEqual(info)
    expect(textsOf(await readAll(second, place))).toEqual(['a', 'b'])
  })

  test('starts afresh once it has been deleted, even with a log still open', async () => {
    const dataDir = newDirectory()
    await (await open(dataDir)).append(place, records('a'))
    rmSync(dataDir, { recursive: true })
    expect(await (await open(dataDir)).bounds(place)).toEqual({ start: 0, end: 0 })
  })

  test('is refused when it is a file, or holds something else', async () => {
    const dataDir = newDirectory()
    writeFileSync(dataFile(dataDir), 'not a database '.repeat(2000))
    await expectConfigError(dataFile(dataDir), /EEXIST/)
    await expectConfigError(dataDir, /not an LMDB file/)
  })

  test('is refused when it has a newer format', async () => {
    const dataDir = newDirectory()
    const storage = new LmdbStorage(dataDir)
    storage.write((transaction) => transaction.put('format', Buffer.from('2')))
    storage.close()
    await expectConfigError(dataDir, /format 2.*Upgrade/)
  })

  test('reports a damaged batch, and serves the other partitions', async () => {
    const dataDir = newDirectory()
    const other = { ...place, partition: 1 }
    const first = await open(dataDir)
    await Promise.all([first.append(place, records('pay 100')), first.append(other, records('b'))])
    await first.close()
    writeFileSync(dataFile(dataDir), readFileSync(dataFile(dataDir), 'latin1').replaceAll('pay 1', 'pay 9'), 'latin1')
    const log = await open(dataDir)
    await expectFailure(log.read(place, 0), 'corrupt', place.topic)
    const seen = watch(log, place, 0)
    await eventually(() => expect(seen.errors).toMatchObject([{ kind: 'corrupt' }]))
    expect(textsOf(await readAll(log, other))).toEqual(['b'])
  })
})

describe('commits', () => {
  test('take in all the appends of one turn, from every log and alias, and wake followers at once', async () => {
    const [dataDir, alias] = [newDirectory(), joinPath(newDirectory(), 'alias')]
    symlinkSync(dataDir, alias)
    const logs = [await open(dataDir), await open(alias)]
    const seen = watch(logs[1], place, 0)
    await logs[1].read(place, 0)
    const commits = spyOnCommits()
    await Promise.all(Array.from({ length: 100 }, (_, index) => logs[index % 2].append(place, records('a'))))
    expect(commits).toHaveBeenCalledTimes(1)
    expect(seen.records).toHaveLength(100)
  })

  test('that fail reject all their writes and leave nothing behind', async () => {
    const log = await open()
    spyOnCommits().mockImplementationOnce(function (body) {
      this.write((transaction) => {
        body(transaction)
        throw new Error('No space left on device')
      })
    })
    await Promise.all([
      expectFailure(log.createTopics([{ name: 'new', partitions: 1, settings: {} }]), 'unavailable'),
      expectFailure(log.append({ topic: 'new', partition: 0 }, records('a')), 'unavailable'),
      expect(log.append(place, records('a'))).rejects.toThrow('No space left on device'),
    ])
    expect(await log.describeTopic('new')).toBeUndefined()
    expect(await log.append(place, records('b'))).toBe(0)
  })
})

describe('bad requests', () => {
  test.each([
    [{ name: 'a/b' }, 'a name has'],
    [{ name: 'x'.repeat(5000) }, 'a name has'],
    [{ partitions: 0 }, 'partitions'],
    [{ settings: { 'retention.ms': '7d' } }, 'retention.ms'],
    [{ settings: { 'cleanup.policy': 'none' } }, 'cleanup.policy'],
  ])('a topic is refused with the reason (%#)', async (fault, reason) => {
    const creating = (await open()).createTopics([{ name: 'new', partitions: 1, settings: {}, ...fault }])
    await expect(creating).rejects.toMatchObject({ kind: 'refused', message: expect.stringContaining(reason) })
  })

  test('an empty batch is refused', async () => {
    await expectFailure((await open()).append(place, []), 'refused')
  })

  test('a failed assignment is reported and tried again', async () => {
    const member = join(await open(), 'any name\0'.repeat(500), place.topic, 'a')
    const error = new Error('Not yet.')
    member.beforeAssign = vi.fn().mockRejectedValueOnce(error)
    await member.sees('a')
    expect(member.errors).toEqual([error])
  })

  test('a member that has left cannot commit offsets', async () => {
    const member = join(await open(), 'workers', place.topic, 'a')
    await member.sees('a')
    await member.membership.leave()
    await expectFailure(member.membership.commitOffsets([{ partition: 0, offset: 1, metadata: '' }]), 'fenced')
  })
})
