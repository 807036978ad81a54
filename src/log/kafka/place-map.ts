import type { Place } from '../log.js'

/** A map keyed by place, which builds no key string for a lookup. */
export class PlaceMap<Value> {
  readonly #topics = new Map<string, Map<number, Value>>()

  get({ topic, partition }: Place): Value | undefined {
    return this.#topics.get(topic)?.get(partition)
  }

  set({ topic, partition }: Place, value: Value): void {
    const partitions = this.#topics.get(topic)
    if (partitions) partitions.set(partition, value)
    else this.#topics.set(topic, new Map([[partition, value]]))
  }

  delete({ topic, partition }: Place): void {
    const partitions = this.#topics.get(topic)
    if (partitions?.delete(partition) && partitions.size === 0) this.#topics.delete(topic)
  }
}
