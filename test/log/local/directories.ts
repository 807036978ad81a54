import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll } from 'vitest'

/** Gives a maker of empty directories, which are removed after the file's tests. */
export function temporaryDirectories() {
  const root = mkdtempSync(join(tmpdir(), 'odradek-log-'))
  afterAll(() => rmSync(root, { recursive: true, force: true }))
  return () => mkdtempSync(join(root, 'data-'))
}
