/** The nearest-rank percentile, for a `fraction` above 0 and up to 1. */
export function percentile(values: readonly number[], fraction: number): number | undefined {
  return Float64Array.from(values).sort()[Math.ceil(fraction * values.length) - 1]
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b)
  const middle = (sorted.length - 1) / 2
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2
}
