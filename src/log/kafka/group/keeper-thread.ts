import { parentPort, workerData } from 'node:worker_threads'
import { startKeeper } from './keeper.js'
import type { KeeperSettings } from './sides.js'

startKeeper(parentPort!, workerData as KeeperSettings)
