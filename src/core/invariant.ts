/** A breach is a bug or damaged storage, never bad input. It stops the partition that meets it, not the process. */
export function invariant(condition: unknown, message: string): asserts condition {
  if (!condition) throw new Error(`Broken invariant: ${message}.`)
}
