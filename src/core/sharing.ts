// How the members of a group share its partitions.

export interface MemberStatus {
  readonly worker: string
  /** It wants its partitions to go to others. */
  readonly leaving: boolean
  /** Partitions that it cannot serve. */
  readonly declined?: readonly number[]
  readonly serving: readonly number[]
  /** Partitions that it is reading up on, and those of them that it could serve at once. */
  readonly warming: readonly number[]
  readonly warm: readonly number[]
}

export interface MemberPlan {
  readonly serve: number[]
  readonly warm: number[]
}

/**
 * Balances partitions over the members that are staying, and moves as few as it can. A partition that is being served
 * moves only once its next owner has warmed up, so that a hand-over pauses it for no more than a claim.
 */
export function sharePartitions(members: readonly MemberStatus[], partitions: number): MemberPlan[] {
  const plans = new Map(members.map((member): [MemberStatus, MemberPlan] => [member, { serve: [], warm: [] }]))
  const targets = balance(
    members.filter((member) => !member.leaving),
    partitions,
  )
  for (let partition = 0; partition < partitions; partition++) {
    const target = willing(targets.get(partition), members, partition)
    const owner = target?.serving.includes(partition)
      ? target
      : members.find((each) => each.serving.includes(partition))
    const next = target && (!owner || target.warm.includes(partition)) ? target : owner
    if (next) plans.get(next)!.serve.push(partition)
    if (target && target !== next) plans.get(target)!.warm.push(partition)
  }
  return [...plans.values()]
}

/** `target`, or else a member that has not declined the partition, if there is one. */
function willing(target: MemberStatus | undefined, members: readonly MemberStatus[], partition: number) {
  if (!target?.declined?.includes(partition)) return target
  const others = members.filter(({ leaving, declined }) => !leaving && !declined?.includes(partition))
  return others.find(({ serving, warming }) => [...serving, ...warming].includes(partition)) ?? others[0] ?? target
}

function balance(members: readonly MemberStatus[], partitions: number): Map<number, MemberStatus> {
  const isWarming = new Set(members.flatMap((member) => member.warming))
  const kept = (member: MemberStatus) => member.serving.filter((partition) => !isWarming.has(partition))
  // Those that will have the most get the larger quotas, so that the remainder causes no moves and undoes none.
  const held = (member: MemberStatus) => kept(member).length + member.warming.length
  const ranked = members.toSorted((a, b) => held(b) - held(a) || (a.worker < b.worker ? -1 : 1))
  const room = ranked.map((_, rank) => Math.floor((partitions + ranked.length - 1 - rank) / ranked.length))
  const targets = new Map<number, MemberStatus>()
  const all = Array.from({ length: partitions }, (_, partition) => partition)
  const unserved = all.filter((partition) => !members.some((member) => member.serving.includes(partition)))
  const preferences = [
    kept,
    (member: MemberStatus) => member.serving,
    (member: MemberStatus) => member.warming,
    () => unserved,
    () => all,
  ]
  for (const wanted of preferences) {
    for (const [rank, member] of ranked.entries()) {
      for (const partition of wanted(member)) {
        if (room[rank] === 0 || targets.has(partition) || partition >= partitions) continue
        targets.set(partition, member)
        room[rank]!--
      }
    }
  }
  return targets
}
