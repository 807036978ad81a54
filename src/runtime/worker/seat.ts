import type { Logger } from 'pino'
import { sharePartitions, type MemberPlan, type MemberStatus } from '../../core/sharing.js'
import type { Log, Membership } from '../../log/log.js'

export interface Plan extends MemberPlan {
  /** The workers in the group, and whether any of them is staying. */
  readonly workers: readonly string[]
  readonly hasSuccessor: boolean
}

export interface Occupant {
  status(): MemberStatus
  countPartitions(): number | Promise<number>
  /** After an eviction, the plan is empty and has no workers. */
  onPlan(plan: Plan): void
}

/** A worker's place in one consumer group, whose members share a topic's partitions. */
export class Seat {
  readonly membership: Membership
  /** Resolves after the first round. */
  readonly taken: Promise<void>

  constructor(log: Log, group: string, topic: string, occupant: Occupant, logger: Logger) {
    let onTaken!: () => void
    let onRefused!: (error: unknown) => void
    this.taken = new Promise((resolve, reject) => ([onTaken, onRefused] = [resolve, reject]))
    this.taken.catch(() => {})
    this.membership = log.joinGroup(group, topic, {
      status: () => Buffer.from(JSON.stringify(occupant.status())),
      async assign(statuses) {
        const members = statuses.map((status) => JSON.parse(status.toString()) as MemberStatus)
        const workers = members.map(({ worker }) => worker)
        const hasSuccessor = members.some(({ leaving }) => !leaving)
        return sharePartitions(members, await occupant.countPartitions()).map((plan) => ({
          partitions: plan.serve,
          data: Buffer.from(JSON.stringify({ ...plan, workers, hasSuccessor } satisfies Plan)),
        }))
      },
      onShare({ data }) {
        occupant.onPlan(JSON.parse(data.toString()) as Plan)
        onTaken()
      },
      onEvicted() {
        logger.warn({ group }, 'This worker was dropped from its group, as it was frozen or cut off; joining again')
        occupant.onPlan({ serve: [], warm: [], workers: [], hasSuccessor: true })
      },
      onError(error) {
        logger.error({ group, err: error }, 'Could not join the group; trying again')
        onRefused(error)
      },
    })
  }
}
