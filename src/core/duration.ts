/** Milliseconds, or text such as `'90s'`, `'1h30m'` or `'30d'`. */
export type Duration = number | string

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 }
const PART = /(\d+(?:\.\d+)?)(ms|[smhdw])/g
const WHOLE = new RegExp(`^(?:${PART.source} ?)+$`)

/** A thousand years: any deadline is then a valid `Date` and an exact integer. */
export const DURATION_MAX_MS = 1000 * 365 * 86_400_000

export const A_DURATION =
  "a duration from 0 to 1,000 years: milliseconds, or text such as '90s', '1h30m' or '30d' (units ms, s, m, h, d, w)"

/** Whole milliseconds, rounded up so that nothing fires early; `undefined` if this is no duration. */
export function parseDuration(duration: unknown): number | undefined {
  const ms = typeof duration === 'string' ? parseText(duration) : duration
  return typeof ms === 'number' && ms >= 0 && ms <= DURATION_MAX_MS ? Math.ceil(ms) : undefined
}

function parseText(text: string): number | undefined {
  if (text.length > 64 || !WHOLE.test(text)) return undefined
  let total = 0
  for (const [, amount, unit] of text.matchAll(PART)) total += Number(amount) * UNIT_MS[unit!]!
  // 1.1 * 1000 is not quite 1100.
  return Number(total.toFixed(3))
}
