// Errors that came from a step, and the event that brought each.
const seqs = new WeakMap<object, number>()
const CAUSES_FOLLOWED_MAX = 10

export const markStepError = (error: Error, seq: number): void => void seqs.set(error, seq)

export const isStepError = (error: Error): boolean => seqs.has(error)

/** The event that brought `error`, or an error that it names as its cause. */
export function failedSeqOf(error: unknown): number | null {
  for (let depth = 0; error instanceof Error && depth < CAUSES_FOLLOWED_MAX; depth++) {
    const seq = seqs.get(error)
    if (seq !== undefined) return seq
    error = error.cause
  }
  return null
}
