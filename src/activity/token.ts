import type { AttemptRef } from '../core/commands.js'
import { checkId, checkInteger, checkName, checkSegment, invalid } from '../core/validate.js'
import type { QueueAddress } from '../core/values.js'

const INT_MAX = 2 ** 31 - 1

/** Names one attempt. It is safe in a URL, and is no secret that the runtime checks. */
export interface Token {
  readonly address: QueueAddress
  readonly id: string
  readonly attempt: AttemptRef
}

export function encodeToken({ address, id, attempt: { runId, step, number } }: Token): string {
  return Buffer.from(JSON.stringify([address.domain, address.queue, id, runId, step, number])).toString('base64url')
}

export function decodeToken(token: string): Token {
  try {
    const [domain, queue, id, runId, step, number] = JSON.parse(Buffer.from(token, 'base64url').toString()) as unknown[]
    return {
      address: { domain: checkSegment(domain, 'domain'), queue: checkSegment(queue, 'queue') },
      id: checkId(id, 'id'),
      attempt: {
        runId: checkName(runId, 'runId'),
        step: checkInteger(step, 1, INT_MAX, 'step'),
        number: checkInteger(number, 1, INT_MAX, 'attempt'),
      },
    }
  } catch {
    throw invalid('The token', "the whole of an activity's ctx.token", token)
  }
}
