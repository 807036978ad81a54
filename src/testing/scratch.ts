// Directories for the caches of workers. Those of a test that never closes its app go when the process does.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const inUse = new Set<string>()

export function makeScratch(): string {
  const path = mkdtempSync(join(tmpdir(), 'odradek-test-'))
  if (inUse.add(path).size === 1) process.once('exit', removeAll)
  return path
}

export function removeScratch(path: string): void {
  rmSync(path, { recursive: true, force: true })
  if (inUse.delete(path) && inUse.size === 0) process.off('exit', removeAll)
}

function removeAll(): void {
  for (const path of inUse) removeScratch(path)
}
