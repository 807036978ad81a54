/** All that the embedded log needs from outside. Nothing else in it touches a disk, a clock or a process. */
export interface Platform {
  readonly storage: Storage
  readonly clock: Clock
  readonly processes: Processes
  /** Unique, of letters, digits and `-`. */
  newId(): string
}

/** An ordered map with ASCII keys, which other processes may share. */
export interface Storage {
  /** Runs on one snapshot, which holds every commit that has returned in any process. */
  read<T>(body: (snapshot: Snapshot) => T): T
  /** Runs alone among all processes, and is durable on return. If it throws, nothing was changed. */
  write(body: (transaction: Transaction) => void): void
  /** Reports the commits of other processes, and keeps this one alive, until it is cancelled. */
  watch(onChange: () => void): Cancel
  close(): void
}

/** Values are copies, which the caller may keep. */
export interface Snapshot {
  get(key: string): Buffer | undefined
  /** From `from` up to, and not including, `to`. Make no change while iterating. */
  scan(from: string, to: string): Iterable<Buffer>
}

export interface Transaction extends Snapshot {
  put(key: string, value: Buffer): void
  remove(key: string): void
}

export interface Clock {
  nowMs(): number
  /** Runs the task once the current turn of the event loop has ended. */
  soon(task: () => void): void
  /** Does not keep the process alive. */
  after(delayMs: number, task: () => void): Cancel
}

export interface Processes {
  readonly self: string
  /** No other can share the storage. A member of a group then never lapses, and needs no heartbeat. */
  readonly isAlone?: boolean
  /** `exists` is for a system that does not tell a running process from a stopped one. */
  stateOf(process: string): 'running' | 'stopped' | 'exists' | 'dead'
}

export type Cancel = () => void
