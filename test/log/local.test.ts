import { openLocalLog } from '#dist/log/local/index.js'
import { logContract } from './contract.js'
import { temporaryDirectories } from './local/directories.js'

const dataDir = temporaryDirectories()()

logContract(() => openLocalLog(dataDir))
