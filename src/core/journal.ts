import type { Event } from './events.js'
import { sizeOfEvent } from './sizes.js'

/** State that is a fold of events. An id has one journal for each run, and one for signals that came before a run. */
export abstract class Journal {
  readonly events: Event[] = []
  bytes = 0
  /** How many events the workflow's code has been through. */
  seen = 0

  /** `generation` is unique in the partition, and higher for a later journal. */
  constructor(readonly generation: number) {}

  /** Nothing follows in an ended journal. */
  abstract get ended(): boolean

  append(event: Event): void {
    // Workflow code reads these times as its clock, which must not go back when the owner changes.
    const previous = this.events[this.events.length - 1]
    if (previous && previous.at > event.at) event.at = previous.at
    this.events.push(event)
    this.bytes += sizeOfEvent(event)
    this.fold(event)
  }

  protected abstract fold(event: Event): void
}
