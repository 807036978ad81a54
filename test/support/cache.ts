import { existsSync } from 'node:fs'
import { chmod, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises'
import { homedir } from 'node:os'
import path from 'node:path'

export const isRoot = process.getuid?.() === 0

/** Where downloaded servers and tools stay between runs. `ODRADEK_CACHE` overrides it. */
export const cacheDir = path.resolve(process.env.ODRADEK_CACHE || defaultCacheDir())

function defaultCacheDir(): string {
  // PostgreSQL refuses to run as root, and the user it runs as instead cannot enter root's home.
  if (isRoot && process.platform === 'linux') return '/var/cache/odradek'
  return path.join(process.env.XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'odradek')
}

export function isCached(name: string): boolean {
  return existsSync(path.join(cacheDir, name))
}

/**
 * Gives the cache's folder for `name`, calling `install` to fill it on first use.
 *
 * Each installer fills a private folder and then publishes it with one atomic link, so neither a concurrent nor a
 * killed installer can expose half an install. It is a link, not a rename, because conda's prefixes cannot be moved.
 */
export async function cached(name: string, install: (emptyDir: string) => Promise<void>): Promise<string> {
  const published = path.join(cacheDir, name)
  if (isCached(name)) return published

  console.error(`Installing ${name} in ${cacheDir}`)
  await mkdir(cacheDir, { recursive: true })
  const privateDir = await mkdtemp(path.join(cacheDir, `.${name}-`))
  try {
    await chmod(privateDir, 0o755)
    await install(privateDir)
    await symlink(path.basename(privateDir), published)
  } catch (error) {
    await rm(privateDir, { recursive: true, force: true })
    if (!isCached(name)) throw error
  }
  return published
}
