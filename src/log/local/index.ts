import { randomUUID } from 'node:crypto'
import { mkdirSync, statSync } from 'node:fs'
import { resolve } from 'node:path'
import { ConfigError } from '../../core/errors.js'
import type { Log } from '../log.js'
import { Broker } from './broker.js'
import { startCleaner } from './cleaner.js'
import { FORMAT_VERSION, getJson, keys, putJson } from './layout.js'
import { dataFile, LmdbStorage } from './lmdb-storage.js'
import { LocalLog } from './local-log.js'
import type { Storage } from './platform.js'
import { systemClock, systemProcesses } from './system.js'

export { MemoryCluster, openMemoryLog } from './memory.js'

/** The open directories, by their data file's inode: a path can be an alias, or be deleted and made again. */
const connectors = new Map<string, () => Log>()

/** Opens the embedded log in `dataDir`, which is created if need be. Processes on one machine can share it. */
export async function openLocalLog(dataDir: string): Promise<Log> {
  const directory = resolve(dataDir)
  try {
    mkdirSync(directory, { recursive: true })
    return (connectors.get(identify(directory)) ?? openDirectory(directory))()
  } catch (cause) {
    if (cause instanceof ConfigError) throw cause
    throw new ConfigError(
      `The embedded log cannot use ${directory} (${(cause as Error).message}). ` +
        'Set dataDir to a directory on a local disk that this process can write to.',
      { cause },
    )
  }
}

function openDirectory(directory: string): () => Log {
  const storage = new LmdbStorage(directory)
  try {
    checkFormat(storage, directory)
  } catch (error) {
    storage.close()
    throw error
  }
  const identity = identify(directory)
  const broker = new Broker({ storage, clock: systemClock, processes: systemProcesses(), newId: () => randomUUID() })
  const stopCleaner = startCleaner(broker)
  let logs = 0
  const connect = () => {
    logs += 1
    return new LocalLog(broker, () => {
      if (--logs > 0) return
      connectors.delete(identity)
      stopCleaner()
      broker.close()
    })
  }
  connectors.set(identity, connect)
  return connect
}

function identify(directory: string): string {
  const stats = statSync(dataFile(directory), { bigint: true, throwIfNoEntry: false })
  return stats ? `${stats.dev}:${stats.ino}` : ''
}

function checkFormat(storage: Storage, directory: string): void {
  let version = storage.read((snapshot) => getJson<number>(snapshot, keys.format))
  if (version === undefined) {
    storage.write((transaction) => {
      version = getJson<number>(transaction, keys.format) ?? FORMAT_VERSION
      putJson(transaction, keys.format, version)
    })
  }
  if (version === FORMAT_VERSION) return
  throw new ConfigError(
    `The embedded log in ${directory} has format ${version}, and this version of Odradek reads format ` +
      `${FORMAT_VERSION}. Upgrade Odradek, or set dataDir to another directory.`,
  )
}
