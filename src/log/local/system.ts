import { readFileSync } from 'node:fs'
import type { Clock, Processes } from './platform.js'

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  soon: (task) => void setImmediate(task),
  after(delayMs, task) {
    const timer = setTimeout(task, delayMs).unref()
    return () => clearTimeout(timer)
  },
}

/** A process is named by its pid and, on Linux, its start time, since pids are reused. */
export function systemProcesses(): Processes {
  return {
    self: `${process.pid}:${readStat(process.pid)?.startedAt ?? ''}`,
    stateOf(name) {
      const [pid, startedAt] = name.split(':')
      const stat = readStat(Number(pid))
      if (!stat) return exists(Number(pid)) ? 'exists' : 'dead'
      if (stat.state === 'Z' || (startedAt !== '' && stat.startedAt !== startedAt)) return 'dead'
      return stat.state === 'T' || stat.state === 't' ? 'stopped' : 'running'
    },
  }
}

function readStat(pid: number): { state: string; startedAt: string } | undefined {
  try {
    const line = readFileSync(`/proc/${pid}/stat`, 'latin1')
    // The command's name comes before these fields, in brackets, and may hold anything.
    const fields = line.slice(line.lastIndexOf(')') + 2).split(' ')
    return { state: fields[0]!, startedAt: fields[19]! }
  } catch {
    return undefined
  }
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH'
  }
}
