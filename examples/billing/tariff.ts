// Prices and dates: plain functions, which workflow code may call freely.

export const PLANS = {
  basic: { monthlyCents: 1000, unitCents: 5 },
  pro: { monthlyCents: 4000, unitCents: 2 },
}

export type Plan = keyof typeof PLANS

export const priceOf = (plan: Plan, units: number): number => PLANS[plan].monthlyCents + units * PLANS[plan].unitCents

/** In UTC. A month that lacks the day has its last one instead. */
export function addMonths(date: Date, months: number): Date {
  const later = new Date(date)
  later.setUTCMonth(date.getUTCMonth() + months)
  if (later.getUTCDate() !== date.getUTCDate()) later.setUTCDate(0)
  return later
}
