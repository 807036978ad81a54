// Not a runtime: what one small write and its flush cost on the disk that holds the others' data.
import { fdatasyncSync, fsyncSync, openSync, writeFileSync, writeSync } from 'node:fs'
import path from 'node:path'
import type { Runtime } from './runtime.js'

const knobs = {
  /** `append` grows a file and calls fsync; `overwrite` goes round a filled one and calls fdatasync. */
  mode: ['append', 'overwrite'],
} as const

const BLOCK = Buffer.alloc(4096, 1)
const FILLED_BYTES = 16 * 1024 * 1024

export default {
  knobs,
  async start({ host, durability, tuning }) {
    const file = openSync(path.join(host.dataDir, 'blocks'), 'w')
    const overwrites = tuning.mode === 'overwrite'
    if (overwrites) {
      writeFileSync(file, Buffer.alloc(FILLED_BYTES, 1))
      fsyncSync(file)
    }
    const sync = overwrites ? fdatasyncSync : fsyncSync
    let position = 0
    return {
      version: `4 KiB ${tuning.mode}`,
      flush() {
        position += writeSync(file, BLOCK, 0, BLOCK.length, position)
        if (overwrites) position %= FILLED_BYTES
        if (durability === 'fsync') sync(file)
      },
    }
  },
} satisfies Runtime<typeof knobs>
