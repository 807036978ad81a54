import { toError } from '../../codec/failure.js'
import type { Run } from '../../core/run.js'
import { endTurn, type Turn } from '../../core/turns.js'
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
    if (resident.execution && resident.execution.run !== run) this.#drop(resident)
    if (run?.needsTurn) this.begin(resident, run)
  }

  /** Replays first, if the workflow function is not in memory. */
  begin(resident: Resident, run: Run): void {
    if (!resident.execution && resident.stuckGeneration !== run.generation) {
      const { registry, services } = this.#partition.host
      const code = registry.workflow(run.started.name)
      const onTurn = (turn: Turn) => this.#partition.guard(() => this.#end(resident, run, turn))
      if (code) resident.execution = new Execution(resident.id, run, services, code, onTurn)
    }
    resident.execution?.advance()
  }

  #end(resident: Resident, run: Run, turn: Turn): void {
    const partition = this.#partition
    if (turn.blocked) {
      this.#drop(resident)
      resident.stuckGeneration = run.generation
      const { logger, payloads } = partition.host.services
      const { runId, name } = run.started
      logger.error({ id: resident.id, runId, workflow: name, err: toError(turn.blocked, payloads) }, 'A run is blocked')
    }
    endTurn(run, turn, partition.decision())
    partition.decided(resident)
    partition.committer.endInput()
  }

  #drop(resident: Resident): void {
    resident.execution?.drop()
    resident.execution = undefined
  }
}
