import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process'
import { once } from 'node:events'
import { mkdir, mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import path from 'node:path'

/** Spawns a process that cannot outlive this one, even if this one gets SIGKILL. */
export function spawnTethered(command: string, args: readonly string[], options: SpawnOptions = {}): ChildProcess {
  const child = spawn(command, args, options)
  if (child.pid !== undefined) child.once('exit', whenThisProcessEnds('kill -KILL "$1"', String(child.pid)))
  return child
}

export function isRunning(child: ChildProcess): boolean {
  return child.pid !== undefined && child.exitCode === null && child.signalCode === null
}

/** Signals a process and resolves once it has gone. */
export async function endProcess(child: ChildProcess, signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
  if (!isRunning(child)) return
  const exited = once(child, 'exit')
  child.kill(signal)
  child.kill('SIGCONT') // A frozen process handles no other signal.
  await exited
}

export interface RunOptions extends Pick<SpawnOptions, 'cwd' | 'env' | 'uid' | 'gid'> {
  /** Written to the standard input, which is then closed. */
  input?: string | Uint8Array
  /** One minute unless given. */
  timeoutMs?: number
}

/** Runs a program to its end and gives its standard output. A failure's message holds all that it printed. */
export async function run(command: string, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { input, timeoutMs = 60_000, ...spawnOptions } = options
  const child = spawnTethered(command, args, spawnOptions)
  let stdout = ''
  let stderr = ''
  child.stdout?.setEncoding('utf8').on('data', (text: string) => (stdout += text))
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text))
  // A program that exits without reading its input is judged by its exit code.
  child.stdin?.on('error', () => {}).end(input)

  const deadline = AbortSignal.timeout(timeoutMs)
  const failure = (what: string) => new Error(`${[command, ...args].join(' ')} ${what}\n${stdout}${stderr}`)
  try {
    await once(child, 'close', { signal: deadline })
  } catch (error) {
    await endProcess(child)
    throw deadline.aborted ? failure(`did not end within ${timeoutMs} ms`) : error
  }
  if (child.exitCode !== 0) throw failure(`ended with ${child.exitCode ?? child.signalCode}`)
  return stdout
}

export interface ScratchDir {
  readonly path: string
  remove(): Promise<void>
}

/** Makes an empty folder that goes away with this process at the latest. */
export async function scratchDir(label: string, parent = tmpdir()): Promise<ScratchDir> {
  await mkdir(parent, { recursive: true })
  const dir = await mkdtemp(path.join(parent, `odradek-${label}-`))
  // The pause lets the tethered processes that write there die first.
  const cancelRemoval = whenThisProcessEnds('sleep 1; rm -rf "$1"', dir)
  return {
    path: dir,
    async remove() {
      await rm(dir, { recursive: true, force: true, maxRetries: 3 })
      cancelRemoval()
    },
  }
}

/**
 * Leaves a shell reading a pipe that only this process holds: however this process ends, the kernel closes the pipe
 * and the shell runs `script`. Gives a function that calls it off.
 */
function whenThisProcessEnds(script: string, argument: string): () => void {
  const watcher = spawn('/bin/sh', ['-c', `read -r _; ${script}`, 'sh', argument], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true, // Out of reach of a Ctrl-C, which goes to the whole process group.
  })
  watcher.unref()
  return () => void watcher.kill('SIGKILL')
}
