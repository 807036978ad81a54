// Each behaviour of the model is tested on every log, and with a restart after every commit.
import { openLocalLog, openMemoryLog } from '#dist/log/local/index.js'
import { openKafkaLog } from '#dist/log/kafka/index.js'
import type { ConnectOptions, Handle, WorkerOptions } from 'odradek'
import { pino } from 'pino'
import { describe, onTestFinished } from 'vitest'
import { stage } from '../api/stage.js'
import { liveKeysOf, recordsIn } from '../runtime/topics.js'
import { restartAfterEveryCommit } from './restarts.js'

export * from '../api/stage.js'
export { range } from '../faults/fleet.js'
export { eventually } from '../support/apps.js'

const MODES = [
  ['on Kafka', 'kafka'],
  ['on the embedded log', 'embedded'],
  ['with a restart after every commit', 'memory'],
]

async function launch(log, register: WorkerOptions['register'], options?: ConnectOptions) {
  const staged = await stage(log, { register }, options)
  const { site } = staged
  if (log === 'memory') restartAfterEveryCommit(site)
  return {
    ...staged,
    /** One more worker, on an app of its own. */
    addWorker: async (worker: WorkerOptions, more?: ConnectOptions) =>
      (await site.connect(more)).worker({ grace: 0, handleSignals: false, ...worker }),
    records: (topic: string) => recordsOf(site, topic),
    /** The keys of one of the queue's topics that compaction would keep. */
    liveKeys: async (role: string) => liveKeysOf(await recordsOf(site, site.own(role))),
  }
}

type Launch = (register: WorkerOptions['register'], options?: ConnectOptions) => ReturnType<typeof launch>

export function onEveryLog(tests: (launch: Launch) => void): void {
  describe.each(MODES)('%s', (_, log) => {
    tests((...given) => launch(log, ...given))
  })
}

async function recordsOf({ cluster, options: { kafka, dataDir } }, topic: string) {
  const silent = pino({ level: 'silent' })
  const log = await (cluster ? openMemoryLog(cluster) : kafka ? openKafkaLog(kafka, silent) : openLocalLog(dataDir))
  onTestFinished(() => log.close())
  return recordsIn(log, topic)
}

/** The seq of the first event of this type, and with this name if one is given. */
export const seqOf = async (run: Handle, type: string, name?: string) =>
  (await run.history()).find((event) => event.type === type && (name === undefined || event.name === name)).seq

/** For a run that may not have been started yet. */
export const statusOf = (run: Handle) =>
  run.describe().then(
    ({ status }) => status,
    ({ name }) => name,
  )
