import { randomUUID } from 'node:crypto'
import type { Services } from '../../activity/services.js'
import type { Park } from '../../core/commands.js'
import { sizeOfFailure, sizeOfMessage } from '../../core/sizes.js'
import type { Failure, Source } from '../../core/values.js'
import type { LogRecord } from '../../log/log.js'

/** The command that keeps an unusable record: where it is, why, and its bytes if they fit in a payload. */
export function parkRecord(
  name: string,
  record: LogRecord,
  source: Source,
  failure: Failure,
  services: Services,
): Park {
  const { key, value, headers } = record
  // A payload holds bytes as base64, and each header's name and value with some framing.
  const bytes = 1.4 * sizeOfMessage(record) + 100 * (headers.length + 2) + sizeOfFailure(failure)
  const input = services.payloads.encode(
    bytes < services.maxPayload ? { key, value, headers } : null,
    'A parked record',
  )
  return { type: 'park', runId: randomUUID(), name, input, failure, source }
}
