import { activity, signal, TerminalError, workflow } from 'odradek'

export interface Booking {
  trip: string
  part: 'flight' | 'hotel' | 'car'
  city: string
}

export const reserve = activity({
  name: 'reserve',
  run(_ctx, { part, city }: Booking) {
    if (part === 'car' && city === 'Venice') throw new TerminalError('There are no cars in Venice.')
    console.log(`reserved the ${part} for ${city}`)
  },
})

export const release = activity({
  name: 'release',
  // Giving up would leave a reservation behind, so the run waits for an operator instead.
  retry: { onExhausted: 'block' },
  run: (_ctx, { part, city }: Booking) => console.log(`released any ${part} for ${city}`),
})

export const confirmed = signal<{ by: string }>('confirmed')

export const bookTrip = workflow({
  name: 'bookTrip',
  async run(ctx, city: string) {
    const begun: Booking[] = []
    try {
      for (const part of ['flight', 'hotel', 'car'] as const) {
        const booking = { trip: ctx.id, part, city }
        // Noted first: a call that fails or is cancelled may have reserved all the same.
        begun.push(booking)
        await ctx.call(reserve, booking)
      }
      const confirmation = await ctx.receive(confirmed, { timeout: '1d' })
      if (!confirmation) throw new Error('Not confirmed within a day.')
      return `booked for ${city}`
    } catch (error) {
      // A cancellation arrives here too, as a CancelledError, and calls still work after it.
      for (const booking of begun.reverse()) await ctx.call(release, booking)
      throw error
    }
  },
})
