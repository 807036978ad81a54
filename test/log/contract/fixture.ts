import { randomUUID } from 'node:crypto'
import { afterEach, expect, vi } from 'vitest'
import { LogError } from '#dist/log/log.js'

/** Opens logs that are closed after each test. */
export function createFixture(openLog) {
  const opened = []
  afterEach(() => Promise.all(opened.splice(0).map((log) => log.close())))

  async function open() {
    const log = await openLog()
    opened.push(log)
    return log
  }

  /** A log with a new topic, and that topic's first two partitions. */
  async function withTopic(settings = {}, partitions = 2) {
    const log = await open()
    const topic = uniqueName()
    await log.createTopics([{ name: topic, partitions, settings }])
    return { log, topic, place: { topic, partition: 0 }, other: { topic, partition: 1 } }
  }

  return { open, withTopic }
}

export const uniqueName = () => `contract.${randomUUID()}`

export const records = (...texts) => texts.map((text) => ({ key: text, value: Buffer.from(text) }))

export const textsOf = (read) => read.map((record) => record.value.toString())

export const eventually = (check) => vi.waitFor(check, { timeout: 45_000, interval: 10 })

export async function readAll(log, place, offset = 0) {
  const all = []
  for (;;) {
    const page = await log.read(place, offset)
    all.push(...page.records)
    if (page.next >= page.end) return all
    offset = page.next
  }
}

/** Kafka answers a commit before its markers are written, so a transaction's records show a little later. */
export const expectTexts = (log, place, texts) =>
  eventually(async () => expect(textsOf(await readAll(log, place))).toEqual(texts))

export async function expectFailure(call, kind, topic?) {
  const error = await call.then(
    () => expect.unreachable(`The call should have failed as "${kind}".`),
    (thrown) => thrown,
  )
  expect(error).toBeInstanceOf(LogError)
  expect(error).toMatchObject(topic === undefined ? { kind } : { kind, topic })
}

/** Follows a place and keeps all that it is told. */
export function watch(log, place, offset, onPage?) {
  const seen = { pages: [], records: [], errors: [] }
  const subscription = log.follow(place, offset, {
    onPage(page) {
      seen.pages.push(page)
      seen.records.push(...page.records)
      return onPage?.(page)
    },
    onError: (error) => seen.errors.push(error),
  })
  return { ...seen, subscription, reaches: (texts) => eventually(() => expect(textsOf(seen.records)).toEqual(texts)) }
}

export function gate() {
  let open
  const opened = new Promise((resolve) => (open = resolve))
  return { open, opened }
}

/** Joins with its name as its status. A share's data is every status of that round, sorted. */
export function join(log, group, topic, name, partitions = 2) {
  const member = {
    name,
    shares: [],
    errors: [],
    evictions: 0,
    beforeAssign: async () => {},
    get partitions() {
      return member.shares.at(-1)?.partitions
    },
    sees: (roster) => eventually(() => expect(member.shares.at(-1)?.data.toString()).toBe(roster)),
    membership: undefined,
  }
  member.membership = log.joinGroup(group, topic, {
    status: () => Buffer.from(member.name),
    async assign(statuses) {
      await member.beforeAssign()
      const sorted = statuses.map(String).sort()
      const all = Array.from({ length: partitions }, (_, partition) => partition)
      return statuses.map((status) => ({
        partitions: all.filter((partition) => sorted[partition % sorted.length] === status.toString()),
        data: Buffer.from(sorted.join()),
      }))
    },
    onShare: (share) => member.shares.push(share),
    onEvicted: () => member.evictions++,
    onError: (error) => member.errors.push(error),
  })
  return member
}
