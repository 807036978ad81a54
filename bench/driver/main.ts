// The driver's process: `main.js MEASUREMENT_JSON`. Each measurement gets a new one, so that it can have its own Node
// and flags and inherits no heap or compiled code. It sends its `Outcome` to its parent.
import { statfsSync } from 'node:fs'
import path from 'node:path'
import { cacheDir } from '../../test/support/cache.js'
import { scratchDir } from '../../test/support/processes.js'
import type { Measurement } from '../measurement.js'
import { ProcessHost } from './host.js'
import { measure } from './measure.js'

const TMPFS_TYPE = 0x01021994
const OVERRUN_LIMIT_SECONDS = 600

const measurement: Measurement = JSON.parse(process.argv[2] ?? '')
const { warmUpSeconds, seconds, windows, idleSeconds = 0 } = measurement
const limitSeconds = warmUpSeconds + seconds * windows + idleSeconds + OVERRUN_LIMIT_SECONDS

let fail: (error: unknown) => void = () => {}
const failure = new Promise<never>((_, reject) => (fail = reject))
const dataDir = await scratchDir(measurement.runtime, path.join(cacheDir, 'data'))
const host = new ProcessHost(dataDir.path, fail)

process.on('uncaughtException', fail)
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => fail(`Stopped by ${signal}.`))
setTimeout(() => fail(`The measurement was not over after ${limitSeconds} s.`), limitSeconds * 1000)

try {
  if (statfsSync(dataDir.path).type === TMPFS_TYPE) {
    throw new Error(`${cacheDir} is in memory, where a flush is free. Set ODRADEK_CACHE to a folder on a disk.`)
  }
  const outcome = await Promise.race([measure(measurement, host), failure])
  await new Promise((sent) => process.send?.(outcome, sent))
} catch (error) {
  console.error(error)
  console.error(host.logTails())
  process.exitCode = 1
}

// The clients are about to lose their servers, and would say so at length.
process.stdout.write = process.stderr.write = () => true
await host.stop()
await dataDir.remove()
process.exit()
