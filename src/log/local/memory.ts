import { randomUUID } from 'node:crypto'
import type { Log } from '../log.js'
import { Broker } from './broker.js'
import { LocalLog } from './local-log.js'
import { MemoryStorage } from './memory-storage.js'
import type { Clock, Processes } from './platform.js'
import { systemClock } from './system.js'

const LONE_PROCESS: Processes = { self: 'self', isAlone: true, stateOf: () => 'running' }

/** Topics and groups in memory. They outlast the logs opened on them, and are never compacted or expired. */
export class MemoryCluster {
  readonly broker: Broker

  constructor(clock: Partial<Clock> = {}) {
    this.broker = new Broker({
      storage: new MemoryStorage(),
      clock: { ...systemClock, ...clock },
      processes: LONE_PROCESS,
      newId: () => randomUUID(),
    })
  }
}

/** Opens a log that touches no disk. Logs that are given the same cluster share it. */
export async function openMemoryLog(cluster = new MemoryCluster()): Promise<Log> {
  return new LocalLog(cluster.broker, () => {})
}
