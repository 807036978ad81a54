import { randomUUID } from 'node:crypto'
import { ACTIVITY_OPTIONS, toPolicyLayer, type ActivityOptions } from '../../activity/options.js'
import type { PayloadCodec } from '../../codec/payload.js'
import type { IfClosed, IfOpen, QueueAddress, Start } from '../../core/commands.js'
import { ValidationError } from '../../core/errors.js'
import type { PolicyLayer, Source } from '../../core/events.js'
import { overlay } from '../../core/policy.js'
import { checkChoice, checkName, checkOptions, checkSegment, invalid } from '../../core/validate.js'
import { isDefinition, type Definition } from '../../workflow/definition.js'

export interface AddressOptions {
  queue?: string
  domain?: string
}

/** `retry` and `timeouts` are for jobs. */
export interface StartOptions extends AddressOptions, ActivityOptions {
  /** Unique within the domain and queue. Default: a new UUID. */
  id?: string
  /** What to do if the id has an open run. */
  ifOpen?: IfOpen
  /** What to do if it had one that has closed. `'allowFailed'` starts anew unless that run completed. */
  ifClosed?: IfClosed
}

const START_OPTIONS = ['id', 'queue', 'domain', 'ifOpen', 'ifClosed', ...ACTIVITY_OPTIONS]
const IF_OPEN = ['fail', 'attach', 'terminate'] as const
const IF_CLOSED = ['allowFailed', 'allow', 'reject', 'attach'] as const

export interface StartSettings {
  readonly payloads: PayloadCodec
  readonly defaults: PolicyLayer | null
}

export interface StartManner {
  /** With `'none'`, nobody would hear of a refusal, so a repeat attaches by default. */
  readonly reply: Start['reply']
  readonly fresh: boolean
  readonly source: Source | null
}

/** Checks a start, and gives its command. */
export function toStart(
  target: Definition | string,
  input: unknown,
  options: StartOptions,
  { reply, fresh, source }: StartManner,
  { payloads, defaults }: StartSettings,
): Start {
  checkOptions(options, START_OPTIONS, 'The options of a start')
  if (typeof target !== 'string' && !isDefinition(target))
    throw invalid('What to start', 'a workflow, an activity or a name', target)
  const name = typeof target === 'string' ? checkName(target, 'The name to start') : target.name
  const kind = typeof target === 'string' ? 'unknown' : target.kind === 'activity' ? 'job' : 'workflow'
  const layer = toPolicyLayer(options)
  if (layer && kind === 'workflow') {
    throw new ValidationError(
      `"${name}" is a workflow, and retry and timeouts apply to activities. Pass them to ctx.call.`,
    )
  }
  const own = typeof target !== 'string' && target.kind === 'activity' ? target.policy : null
  const { ifOpen = reply === 'none' ? 'attach' : 'fail', ifClosed = reply === 'none' ? 'attach' : 'allowFailed' } =
    options
  return {
    type: 'start',
    runId: randomUUID(),
    kind,
    name,
    input: payloads.encode(input, `The input of "${name}"`),
    options: layer,
    fallback: kind === 'workflow' ? null : defaults ? overlay(own, defaults) : own,
    ifOpen: checkChoice(ifOpen, IF_OPEN, 'ifOpen'),
    ifClosed: checkChoice(ifClosed, IF_CLOSED, 'ifClosed'),
    fresh,
    source,
    reply,
  }
}

/** The call outranks the definition. Gives `home` itself if neither says otherwise. */
export function addressOf(
  options: AddressOptions,
  target: Definition | string | undefined,
  home: QueueAddress,
): QueueAddress {
  const placed = typeof target === 'object' ? target : undefined
  const domain = options.domain ?? placed?.domain ?? home.domain
  const queue = options.queue ?? placed?.queue ?? home.queue
  if (domain === home.domain && queue === home.queue) return home
  return { domain: checkSegment(domain, 'domain'), queue: checkSegment(queue, 'queue') }
}
