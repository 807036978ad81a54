import { LogError, type GroupOffset, type Member, type Membership } from '../log.js'
import type { Broker, Commit } from './broker.js'
import { beginRound, emptyGroup, hasLapsed, removeSeats, settle, statusesToAssign } from './group.js'
import type { Group, Seat } from './group.js'
import { getJson, keys, putJson } from './layout.js'
import type { Cancel, Snapshot } from './platform.js'

const CHECK_INTERVAL_MS = 500
const HEARTBEAT_INTERVAL_MS = 2500

export interface MembershipOptions {
  readonly broker: Broker
  readonly group: string
  readonly topic: string
  readonly member: Member
  /** A write that is rejected if the log closes. */
  readonly write: <T>(body: (commit: Commit) => T) => Promise<T>
  readonly onLeft: () => void
}

/** There is no coordinator: each member reads the stored group when it changes, and makes its own next move. */
export class LocalMembership implements Membership {
  readonly #options: MembershipOptions
  readonly #key: string
  readonly #id: string
  readonly #unwatch: Cancel
  #cancelCheck: Cancel | undefined
  #isSeated = false
  #isUpdating = false
  #wantsRound = false
  #sharedRound: number | undefined
  #assigningRound: number | undefined
  #left: Promise<void> | undefined

  constructor(options: MembershipOptions) {
    const { broker } = options
    this.#options = options
    this.#key = keys.group(options.group)
    this.#id = broker.platform.newId()
    this.#unwatch = broker.watch(this.#key, () => this.#step())
    if (!broker.platform.processes.isAlone) this.#checkLater()
    broker.platform.clock.soon(() => this.#step())
  }

  rejoin(): void {
    this.#wantsRound = true
    this.#options.broker.platform.clock.soon(() => this.#step())
  }

  async confirm(): Promise<boolean> {
    if (this.#left) return false
    try {
      const group = this.#options.broker.read((snapshot) => this.#load(snapshot))
      return group.isSettled && group.round === this.#sharedRound && this.#seatIn(group) !== undefined
    } catch {
      return false
    }
  }

  commitOffsets(offsets: readonly GroupOffset[]): Promise<void> {
    const { group, topic, write } = this.#options
    return write((commit) => {
      if (!this.#seatIn(this.#load(commit.transaction))) {
        throw new LogError('fenced', `This member is not in the group "${group}", so it cannot commit offsets.`)
      }
      const places = offsets.map(({ partition }) => commit.partition({ topic, partition }))
      offsets.forEach(({ partition, offset, metadata }, index) => {
        putJson(commit.transaction, keys.groupOffset(group, places[index]!.id), { partition, offset, metadata })
      })
    })
  }

  leave(): Promise<void> {
    this.#unwatch()
    this.#cancelCheck?.()
    this.#left ??= this.#change((group) => removeSeats(group, (seat) => seat.id === this.#id))
      // The others drop the seat once it lapses.
      .catch(() => {})
      .then(this.#options.onLeft)
    return this.#left
  }

  #checkLater(): void {
    const { clock, processes } = this.#options.broker.platform
    this.#cancelCheck ??= clock.after(CHECK_INTERVAL_MS, () => {
      this.#cancelCheck = undefined
      if (!processes.isAlone) this.#checkLater()
      this.#step({ checkSeats: true })
    })
  }

  // After a failure, the next check tries the same move again.
  #step({ checkSeats = false } = {}): void {
    if (this.#left || this.#isUpdating) return
    try {
      const group = this.#options.broker.read((snapshot) => this.#load(snapshot))
      const seat = this.#seatIn(group)
      if (!seat) return this.#join()
      if (checkSeats && this.#needsUpkeep(group, seat)) return this.#update(() => {})
      this.#takeShare(seat)
      if (!this.#left) this.#takePart(group, seat)
    } catch (error) {
      this.#report(error)
    }
  }

  #join(): void {
    if (this.#isSeated) {
      this.#isSeated = false
      this.#sharedRound = this.#assigningRound = undefined
      this.#options.member.onEvicted()
    }
    const process = this.#options.broker.platform.processes.self
    this.#update(
      (group, heartbeatAtMs) => {
        group.seats.push({ id: this.#id, process, heartbeatAtMs })
        beginRound(group)
      },
      () => (this.#isSeated = true),
    )
  }

  #needsUpkeep(group: Group, own: Seat): boolean {
    const { clock, processes } = this.#options.broker.platform
    const nowMs = clock.nowMs()
    if (Math.abs(nowMs - own.heartbeatAtMs) >= HEARTBEAT_INTERVAL_MS) return true
    return group.seats.some((seat) => hasLapsed(seat, nowMs, processes))
  }

  #takeShare({ share }: Seat): void {
    if (!share || share.round === this.#sharedRound) return
    this.#sharedRound = share.round
    this.#options.member.onShare({ partitions: share.partitions, data: Buffer.from(share.data, 'base64') })
  }

  #takePart(group: Group, seat: Seat): void {
    const { round } = group
    if (group.isSettled) {
      if (this.#wantsRound) this.#update((current) => current.round === round && beginRound(current))
    } else if (seat.status === undefined) {
      this.#wantsRound = false
      const status = this.#options.member.status().toString('base64')
      this.#update((current) => {
        if (current.round === round && this.#seatIn(current)) this.#seatIn(current)!.status = status
      })
    } else if (group.seats[0] === seat && this.#assigningRound !== round) {
      const statuses = statusesToAssign(group)
      if (statuses) void this.#assign(round, statuses)
    }
  }

  async #assign(round: number, statuses: readonly Buffer[]): Promise<void> {
    this.#assigningRound = round
    try {
      const shares = await this.#options.member.assign(statuses)
      if (shares.length !== statuses.length) {
        throw new LogError('refused', `${statuses.length} members were given ${shares.length} shares.`)
      }
      if (this.#left) return
      await this.#change((group) => group.round === round && this.#seatIn(group) && settle(group, shares))
    } catch (error) {
      this.#report(error)
      this.#options.broker.platform.clock.after(CHECK_INTERVAL_MS, () => {
        if (this.#assigningRound === round) this.#assigningRound = undefined
        this.#step()
      })
    }
  }

  /** Makes one move, which counts as a heartbeat and drops the lapsed seats, and then looks for the next. */
  #update(move: (group: Group, nowMs: number) => unknown, onDone?: () => void): void {
    if (this.#left) return
    const { processes } = this.#options.broker.platform
    this.#isUpdating = true
    this.#change((group, nowMs) => {
      const own = this.#seatIn(group)
      if (own) own.heartbeatAtMs = nowMs
      removeSeats(group, (seat) => hasLapsed(seat, nowMs, processes))
      move(group, nowMs)
    }).then(
      () => {
        this.#isUpdating = false
        onDone?.()
        this.#step()
      },
      (error: unknown) => {
        this.#isUpdating = false
        this.#report(error)
      },
    )
  }

  #change(change: (group: Group, nowMs: number) => unknown): Promise<void> {
    return this.#options.broker.write(({ transaction, nowMs, announce }) => {
      const group = this.#load(transaction)
      change(group, nowMs)
      putJson(transaction, this.#key, group)
      announce(this.#key)
    })
  }

  #load(snapshot: Snapshot): Group {
    return getJson<Group>(snapshot, this.#key) ?? emptyGroup()
  }

  #seatIn(group: Group): Seat | undefined {
    return group.seats.find((seat) => seat.id === this.#id)
  }

  #report(error: unknown): void {
    if (this.#left) return
    this.#checkLater()
    this.#options.member.onError(error)
  }
}
