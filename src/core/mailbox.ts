import type { Event } from './events.js'
import { Journal } from './journal.js'

/** Signals that wait for a run to start under their id. */
export class Mailbox extends Journal {
  readonly held: Event<'signalHeld'>[] = []

  get ended(): boolean {
    return this.held.length === 0
  }

  protected fold(event: Event): void {
    if (event.type === 'signalHeld') this.held.push(event)
    else if (event.type === 'signalsReleased') this.held.splice(0, event.count)
  }
}
