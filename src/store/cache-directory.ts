import { randomUUID } from 'node:crypto'
import { lstatSync, mkdirSync, readdirSync, renameSync } from 'node:fs'
import { hostname, tmpdir } from 'node:os'
import { join } from 'node:path'
import { threadId } from 'node:worker_threads'
import { ConfigError } from '../core/errors.js'

const FREE = 'free'
const HOST = encodeURIComponent(hostname())
const heldHere = new Set<string>()

/**
 * A directory that one worker has to itself. Its name says who holds it, so taking over one that was left behind is a
 * single rename, which only one of several starting workers can win.
 */
export class CacheDirectory {
  readonly path: string
  readonly #pool: string

  constructor(dataDir: string | undefined, queueName: string) {
    const root = dataDir ?? join(tmpdir(), `odradek-${process.getuid?.() ?? 'cache'}`)
    this.#pool = join(root, 'cache', queueName)
    const name = [HOST, process.pid, threadId, randomUUID()].join('@')
    this.path = join(this.#pool, name)
    try {
      mkdirSync(this.#pool, { recursive: true, mode: 0o700 })
      // Anyone can make a directory of this name under tmp, and then read or forge runs.
      if (!dataDir && process.getuid && lstatSync(root).uid !== process.getuid())
        throw new Error('another user owns it')
      if (!readdirSync(this.#pool).some((other) => isAbandoned(other) && this.#adopt(other))) mkdirSync(this.path)
    } catch (cause) {
      const why = (cause as Error).message
      throw new ConfigError(
        `The worker cannot keep its cache in ${root}: ${why}. Set dataDir to a writable directory.`,
        { cause },
      )
    }
    heldHere.add(name)
  }

  release(): void {
    try {
      renameSync(this.path, join(this.#pool, `${FREE}@${randomUUID()}`))
    } catch {
      // It has been deleted, which a cache may be.
    }
    heldHere.delete(this.path.slice(this.#pool.length + 1))
  }

  #adopt(name: string): boolean {
    try {
      renameSync(join(this.#pool, name), this.path)
      return true
    } catch {
      return false
    }
  }
}

function isAbandoned(name: string): boolean {
  const [host, pid, thread, id] = name.split('@')
  if (id === undefined) return host === FREE
  if (host !== HOST) return false
  // In a container, each start has the same pid.
  if (Number(pid) === process.pid) return Number(thread) === threadId && !heldHere.has(name)
  try {
    process.kill(Number(pid), 0)
    return false
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH'
  }
}
