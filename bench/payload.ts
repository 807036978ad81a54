// The work that every runtime does, in one place so that it is the same. Temporal's sandbox loads this too.

/** About 100 bytes as JSON. */
export interface Payload {
  id: string
  n: number
  pad: string
}

export interface StepsInput {
  payload: Payload
  count: number
}

/** The body of every step and job. */
export const increment = (payload: Payload): Payload => ({ ...payload, n: payload.n + 1 })

/** Joins parallel steps that each began from `payload`, so that a lost or doubled one shows in the result. */
export function joinBranches(payload: Payload, branches: readonly Payload[]): Payload {
  return { ...payload, n: branches.reduce((n, branch) => n + branch.n - payload.n, payload.n) }
}
