// A second process for the tests: node child.mjs <role> <dataDir>. It reports on stdout, one JSON value a line.
import { writeSync } from 'node:fs'
import { openLocalLog } from '#dist/log/local/index.js'

const [role, dataDir] = process.argv.slice(2)
const place = { topic: 'events', partition: 0 }
const report = (value) => writeSync(1, `${JSON.stringify(value)}\n`)

const roles = {
  /** Appends pairs of records until it is killed, and reports each pair once it is acknowledged. */
  async append() {
    const log = await openLocalLog(dataDir)
    for (let count = 0; ; count++) {
      const key = `${process.pid}-${count}`
      const record = { key, value: Buffer.alloc(count % 7 === 0 ? 20_000 : 50) }
      report({ key, offset: await log.append(place, [record, record]) })
    }
  },

  async reopen() {
    for (let count = 0; count < 250; count++) await (await openLocalLog(dataDir)).close()
  },

  /** A line on stdin blocks its main thread for that many milliseconds. */
  async member() {
    const log = await openLocalLog(dataDir)
    log.joinGroup('workers', place.topic, {
      status: () => Buffer.from('child'),
      assign: async (statuses) =>
        statuses.map(() => ({ partitions: [], data: Buffer.from(statuses.map(String).sort().join()) })),
      onShare: (share) => report(share.data.toString()),
      onEvicted: () => report('evicted'),
      onError: (error) => report(String(error)),
    })
    process.stdin.on('data', (line) => {
      report('blocking')
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(line))
      report('unblocked')
    })
  },

  /** Has nothing but a subscription to keep it alive, and closes at the first page. */
  async follow() {
    const log = await openLocalLog(dataDir)
    log.follow(place, 0, {
      onPage(page) {
        report(page.records.map((record) => record.value.toString()))
        return log.close()
      },
      onError: (error) => report(String(error)),
    })
    setImmediate(() => report('following'))
  },
}

await roles[role]()
