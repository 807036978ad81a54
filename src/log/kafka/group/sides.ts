// What the two ends of the link offer each other. An `id` is that of one membership.
import type { KafkaConfig } from 'kafkajs'
import type { GroupOffset } from '../../log.js'
import type { Address } from '../protocol/metadata.js'
import type { FlatError } from './link.js'

export interface FlatShare {
  readonly partitions: readonly number[]
  readonly data: Uint8Array
}

/** The main thread, where the members' code is. */
export interface MemberSide {
  status(id: number): Uint8Array
  assign(id: number, statuses: Uint8Array[]): Promise<FlatShare[]>
  /** Gives the status that the share has led to. */
  share(id: number, share: FlatShare): Uint8Array
  evicted(id: number): void
  failed(id: number, error: FlatError): void
  ping(): void
  brokers(): Promise<string[]>
  /** Runs a SASL mechanism that is made of functions, calling `saslStep` for each of its messages. */
  authenticate(login: number, address: Address): Promise<void>
  debug(fields: Record<string, unknown>, message: string): void
}

/** The thread that talks to the groups' coordinators. */
export interface KeeperSide {
  join(id: number, group: string, topic: string): void
  rejoin(id: number, status: Uint8Array | undefined): void
  confirm(id: number): Promise<boolean>
  commit(id: number, offsets: readonly GroupOffset[]): Promise<void>
  leave(id: number): Promise<void>
  saslStep(login: number, request: Uint8Array): Promise<Uint8Array>
}

export interface KeeperSettings {
  readonly config: Omit<KafkaConfig, 'brokers'>
  readonly seeds: readonly Address[]
  /** Set when the mechanism has to run on the main thread. */
  readonly relayedMechanism: string | undefined
  readonly debug: boolean
  readonly stallMaxMs: number
}
