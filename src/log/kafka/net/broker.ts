import type { Address } from '../protocol/metadata.js'
import { Connection } from './connection.js'
import type { Dialer } from './dial.js'

/** A broker serves one request on a socket at a time, so work that must not wait for other work has its own lane. */
export class Broker {
  readonly address: Address
  readonly #dialer: Dialer
  readonly #lanes = new Map<string, Connection>()
  #closed = false

  constructor(dialer: Dialer, address: Address) {
    this.#dialer = dialer
    this.address = address
  }

  lane(name: string): Connection {
    let connection = this.#lanes.get(name)
    if (!connection) {
      this.#lanes.set(name, (connection = new Connection(this.#dialer, this.address)))
      if (this.#closed) connection.close()
    }
    return connection
  }

  dropLane(name: string): void {
    this.#lanes.get(name)?.close()
    this.#lanes.delete(name)
  }

  close(): void {
    this.#closed = true
    for (const connection of this.#lanes.values()) connection.close()
  }
}
