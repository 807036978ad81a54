import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'

/** A file in an installed package, whatever its `exports` allow. The path is relative to this module in `dist`. */
export const installedFile = (file: string) => fileURLToPath(new URL(`../../node_modules/${file}`, import.meta.url))

export function versionOf(packageName: string): string {
  return JSON.parse(readFileSync(installedFile(`${packageName}/package.json`), 'utf8')).version
}
