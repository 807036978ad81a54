import { loseAttempt, STEP_CANCELLED } from '../../core/attempts.js'
import type { Partition } from './partition.js'
import type { Resident } from './resident.js'

/** Watches the attempts that were running at the take-over, and writes off those whose holder has left the group. */
export class Holders {
  readonly #partition: Partition
  readonly #watched = new Set<Resident>()
  #isCheckWanted = false
  #isChecking = false

  constructor(partition: Partition) {
    this.#partition = partition
  }

  watch(resident: Resident): void {
    // The last owner may not have come to pass a cancellation on.
    for (const { state, attempt, isCancelled } of resident.openRun!.activities()) {
      if (state === 'running' && isCancelled) this.#partition.host.slots.abort(attempt!, STEP_CANCELLED, true)
    }
    this.#watched.add(resident)
    this.check()
  }

  /** Call when the members may have changed. */
  check(): void {
    this.#isCheckWanted = this.#watched.size > 0
    if (this.#isCheckWanted && !this.#isChecking) this.#partition.inBackground('check attempts', () => this.#check())
  }

  async #check(): Promise<void> {
    this.#isChecking = true
    const partition = this.#partition
    while (this.#isCheckWanted) {
      const { members } = partition.host
      // A worker that leaves in good order first reports its attempts, through the inbox.
      await partition.inbox.caughtUp()
      this.#isCheckWanted = members !== partition.host.members
      if (!this.#isCheckWanted) partition.guard(() => this.#writeOff(members))
    }
    this.#isChecking = false
  }

  #writeOff(members: ReadonlySet<string>): void {
    const partition = this.#partition
    for (const resident of this.#watched) {
      const run = resident.openRun
      if (!run || run.runningAttempts === 0) {
        this.#watched.delete(resident)
        continue
      }
      for (const activity of run.activities()) {
        if (activity.state !== 'running' || members.has(activity.attempt!.holder)) continue
        loseAttempt(run, activity, partition.decision())
        partition.decided(resident)
        partition.committer.endInput()
      }
    }
  }
}
