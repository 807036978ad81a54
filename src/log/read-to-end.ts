import { setTimeout as sleep } from 'node:timers/promises'
import type { Log, LogRecord, Place } from './log.js'

/** Every committed record from `offset` to where the partition ends now. */
export async function* readToEnd(log: Log, place: Place, offset: number): AsyncGenerator<LogRecord> {
  const { start, end } = await log.bounds(place)
  for (let next = Math.max(offset, start); next < end;) {
    const page = await log.read(place, next)
    yield* page.records
    // An open transaction holds the reader back.
    if (page.next === next) await sleep(10)
    next = page.next
  }
}
