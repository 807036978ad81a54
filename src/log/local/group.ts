import type { Share } from '../log.js'
import type { Processes } from './platform.js'

/** A member whose process is stopped is dropped after this long without a heartbeat. */
export const SESSION_MS = 10_000
/** One whose process runs, with its main thread busy, is given this long. */
export const STALL_MS_MAX = 60_000

/** A group as it is stored. A round collects every status, and ends when the first member has shared out. */
export interface Group {
  round: number
  isSettled: boolean
  seats: Seat[]
}

/** Bytes are held as base64. */
export interface Seat {
  readonly id: string
  readonly process: string
  heartbeatAtMs: number
  /** Set once it is stated for the current round. */
  status?: string
  /** It stays through the next round, so that a slow member misses no share. */
  share?: { readonly round: number; readonly partitions: readonly number[]; readonly data: string }
}

export function emptyGroup(): Group {
  return { round: 0, isSettled: false, seats: [] }
}

export function beginRound(group: Group): void {
  group.round += 1
  group.isSettled = false
  for (const seat of group.seats) delete seat.status
}

export function removeSeats(group: Group, isGone: (seat: Seat) => boolean): void {
  const staying = group.seats.filter((seat) => !isGone(seat))
  if (staying.length === group.seats.length) return
  group.seats = staying
  beginRound(group)
}

/** Every status, once all are in and the round awaits its shares. */
export function statusesToAssign(group: Group): Buffer[] | undefined {
  if (group.isSettled || group.seats.some((seat) => seat.status === undefined)) return undefined
  return group.seats.map((seat) => Buffer.from(seat.status!, 'base64'))
}

export function settle(group: Group, shares: readonly Share[]): void {
  group.isSettled = true
  group.seats.forEach((seat, index) => {
    const { partitions, data } = shares[index]!
    seat.share = { round: group.round, partitions, data: data.toString('base64') }
  })
}

export function hasLapsed(seat: Seat, nowMs: number, processes: Processes): boolean {
  if (processes.isAlone) return false
  const state = seat.process === processes.self ? 'running' : processes.stateOf(seat.process)
  return state === 'dead' || nowMs - seat.heartbeatAtMs > (state === 'running' ? STALL_MS_MAX : SESSION_MS)
}
