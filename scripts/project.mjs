// Plain JavaScript on Node's own modules, because it runs before anything has been installed or compiled.
import { spawnSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import path from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'

export const root = fileURLToPath(new URL('..', import.meta.url))

/** Runs `npm ci` in a folder of the project, unless it already has what its lock file names. */
export function installDependencies(folder = '.') {
  const dir = path.join(root, folder)
  if (matchesLockFile(dir)) return
  console.error(`Installing the packages of ${path.join(folder, 'package.json')}`)
  const flags = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier']
  runOrExit('npm', ['ci', ...flags], { cwd: dir, stdio: ['ignore', process.stderr, process.stderr] })
}

/** @param {string} dir */
function matchesLockFile(dir) {
  // npm writes this file last, so an interrupted install lacks it.
  const installedFile = path.join(dir, 'node_modules', '.package-lock.json')
  if (!existsSync(installedFile)) return false
  const installed = packagesIn(installedFile)
  return Object.entries(packagesIn(path.join(dir, 'package-lock.json'))).every(
    ([location, { version, optional }]) =>
      location === '' || (location in installed ? installed[location]?.version === version : optional),
  )
}

/**
 * @param {string} lockFile
 * @returns {Record<string, { version: string, optional?: boolean }>}
 */
function packagesIn(lockFile) {
  return JSON.parse(readFileSync(lockFile, 'utf8')).packages
}

/** Compiles `src` into `dist`, and removes what earlier builds left there for sources that have since gone. */
export function buildLibrary() {
  runTool('tsc')
  const dist = path.join(root, 'dist')
  for (const output of readdirSync(dist, { recursive: true, encoding: 'utf8' })) {
    const source = output.replace(/\.(js|d\.ts)(\.map)?$/, '.ts')
    if (source !== output && !existsSync(path.join(root, 'src', source))) rmSync(path.join(dist, output))
  }
}

/**
 * Runs the command of an installed package in the project's root. If it fails, this process exits too.
 * @param {string} command
 * @param {string[]} args
 */
export function runTool(command, ...args) {
  runOrExit(path.join(root, 'node_modules', '.bin', command), args, { cwd: root, stdio: 'inherit' })
}

/**
 * @param {string} command
 * @param {string[]} args
 * @param {import('node:child_process').SpawnSyncOptions} options
 */
function runOrExit(command, args, options) {
  const { status, error } = spawnSync(command, args, options)
  if (error) throw error
  if (status !== 0) process.exit(status ?? 1)
}

/** npm runs scripts in the project's root, but paths in arguments are meant from where the user is. */
export function returnToUsersFolder() {
  process.chdir(process.env.INIT_CWD ?? '.')
}

/**
 * Makes a module this process's main program, so that signals and the exit code need no relaying.
 * @param {string} file
 * @param {string[]} leadingArgs Go before the user's own arguments.
 */
export async function handOverTo(file, ...leadingArgs) {
  const main = path.join(root, file)
  process.argv.splice(1, 1, main, ...leadingArgs)
  await import(pathToFileURL(main).href)
}

/** @param {string} name A folder of `examples`. */
export async function runExample(name) {
  installDependencies()
  buildLibrary()
  runTool('tsc', '--project', 'examples')
  returnToUsersFolder()
  await handOverTo(`examples/dist/${name}/main.js`)
}
