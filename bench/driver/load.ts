export interface Load {
  count: number
  latenciesMs: number[]
  /** Checks that are not part of the timed work. */
  verify?(): Promise<void>
}

/** Each lane starts one operation after another until the time is up. Those then in flight finish, and count. */
export async function closedLoop(operation: () => unknown, lanes: number, seconds: number): Promise<Load> {
  const latenciesMs: number[] = []
  const deadline = performance.now() + seconds * 1000
  await inLanes(lanes, async () => {
    let now = performance.now()
    do {
      const began = now
      await operation()
      now = performance.now()
      latenciesMs.push(now - began)
    } while (now < deadline)
  })
  return { count: latenciesMs.length, latenciesMs }
}

export async function forEachBatch<Item>(
  items: readonly Item[],
  { batchSize, lanes }: { batchSize: number; lanes: number },
  action: (batch: Item[]) => Promise<unknown>,
): Promise<void> {
  let taken = 0
  await inLanes(lanes, async () => {
    while (taken < items.length) {
      taken += batchSize
      await action(items.slice(taken - batchSize, taken))
    }
  })
}

const inLanes = (count: number, lane: () => Promise<void>) => Promise.all(Array.from({ length: count }, lane))
