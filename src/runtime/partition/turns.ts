import { toError } from '../../codec/failure.js'
import type { Run } from '../../core/run.js'
import { endTurn, type Turn } from '../../core/turns.js'
import { failure, type Failure } from '../../core/values.js'
import { Execution } from '../../workflow/execution.js'
import type { Partition } from './partition.js'
import type { Resident } from './resident.js'

/** Hands workflows their new events, and decides on the commands that come back. */
export class Turns {
  readonly #partition: Partition

  constructor(partition: Partition) {
    this.#partition = partition
  }

  update(resident: Resident): void {
    const run = resident.openRun
    if (resident.execution && resident.execution.entry !== run?.entry) this.#drop(resident)
    if (run?.needsTurn) this.begin(resident, run)
  }

  /** Replays first, if the function is not in memory. */
  begin(resident: Resident, run: Run): void {
    if (!resident.execution && run.entry && resident.stuckAt !== run.entry && !run.isExhausted) {
      resident.execution = this.#executionOf(resident.id, run, (turn) =>
        this.#partition.guard(() => this.#end(resident, run, turn)),
      )
    }
    resident.execution?.advance()
  }

  /** The run's function with all of history behind it; or a promise, to ask again after; or why there is none. */
  current(resident: Resident, run: Run): Execution | Promise<void> | Failure {
    if (!resident.execution) this.begin(resident, run)
    const { execution } = resident
    if (!execution) return this.#whyNoCode(resident.id, run, run.blocked?.failure)
    return execution.isInTurn ? resident.nextChange() : execution
  }

  /** For a query. Whatever the code asks for is ignored. */
  replayClosed(id: string, run: Run): Promise<Execution | Failure> {
    return new Promise((resolve) => {
      const execution = this.#executionOf(id, run, ({ blocked }) =>
        resolve(blocked ? this.#whyNoCode(id, run, blocked) : execution!),
      )
      if (execution) execution.advance()
      else resolve(this.#whyNoCode(id, run, undefined))
    })
  }

  #executionOf(id: string, run: Run, onTurn: (turn: Turn) => void): Execution | undefined {
    const { registry, services } = this.#partition.host
    const program = run.entry && registry.program(run)
    return program ? new Execution(id, run, services, program, onTurn) : undefined
  }

  #whyNoCode(id: string, run: Run, blocked: Failure | undefined): Failure {
    if (blocked) {
      const { message } = toError(blocked, this.#partition.host.services.payloads)
      return failure('ReplayError', `The code of "${id}" cannot be asked, as it is blocked: ${message.slice(0, 2000)}`)
    }
    const why = run.isDelayed
      ? 'has not begun yet'
      : run.kind === 'workflow' || run.kind === 'unknown'
        ? `waits for a worker that has "${run.started.name}"`
        : 'is no workflow'
    return failure('ValidationError', `"${id}" has no handlers of queries or updates: it ${why}.`)
  }

  #end(resident: Resident, run: Run, turn: Turn): void {
    const partition = this.#partition
    endTurn(resident, run, turn, partition.decision())
    if (run.blocked) {
      this.#drop(resident)
      resident.stuckAt = run.entry
      const { logger, payloads } = partition.host.services
      const err = toError(run.blocked.failure, payloads)
      logger.error({ id: resident.id, runId: run.runId, workflow: run.started.name, err }, 'A run is blocked')
    }
    partition.decided(resident)
    partition.committer.endInput()
  }

  #drop(resident: Resident): void {
    resident.execution?.drop()
    resident.execution = undefined
  }
}
