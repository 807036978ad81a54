import { asFault, Code } from '../protocol/faults.js'
import type { CoordinatorKind } from '../protocol/metadata.js'
import type { Call } from '../protocol/wire.js'
import type { Broker } from './broker.js'
import type { Cluster } from './cluster.js'

const MAY_HAVE_MOVED = new Set<number>([
  Code.NOT_CONNECTED,
  Code.NO_REPLY,
  Code.COORDINATOR_NOT_AVAILABLE,
  Code.NOT_COORDINATOR,
])

/** The broker in charge of one group or transactional id, looked up again only when it seems to have moved. */
export class Coordinator {
  readonly #cluster: Cluster
  readonly #kind: CoordinatorKind
  readonly #key: string
  #broker: Broker | undefined

  constructor(cluster: Cluster, kind: CoordinatorKind, key: string) {
    this.#cluster = cluster
    this.#kind = kind
    this.#key = key
  }

  async find(): Promise<Broker> {
    return (this.#broker ??= await this.#cluster.findCoordinator(this.#kind, this.#key))
  }

  async ask<Reply>(lane: string, call: Call<Reply>, waitMs = 0): Promise<Reply> {
    const broker = this.#broker ?? (await this.find())
    try {
      return await broker.lane(lane).ask(call, waitMs)
    } catch (error) {
      if (MAY_HAVE_MOVED.has(asFault(error).code)) {
        this.#broker = undefined
        this.#cluster.distrust(broker)
      }
      throw error
    }
  }
}
