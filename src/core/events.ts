// The history of a run. `schemas/events.avsc` documents each event.

export type Kind = 'workflow' | 'job' | 'record' | 'unknown'
export type ClosedStatus = 'completed' | 'failed' | 'cancelled' | 'terminated' | 'timedOut' | 'parked'
export type AttemptTimeout = 'scheduleToStart' | 'startToClose' | 'scheduleToClose' | 'heartbeat'

/** An error as data. The core cannot read payloads, so what it decides by stands beside `thrown`. */
export interface Failure {
  readonly name: string
  readonly message: string | null
  readonly timeout: AttemptTimeout | null
  readonly thrown: Buffer | null
}

export const failure = (name: string, message: string, timeout: AttemptTimeout | null = null): Failure => ({
  name,
  message,
  timeout,
  thrown: null,
})

/** One layer of retry and timeout options. `null` leaves a value to the next layer. */
export interface PolicyLayer {
  readonly maxAttempts: number | null
  readonly initialDelay: number | null
  readonly factor: number | null
  readonly maxDelay: number | null
  readonly nonRetryable: readonly string[] | null
  readonly scheduleToStart: number | null
  readonly startToClose: number | null
  readonly scheduleToClose: number | null
  readonly heartbeat: number | null
}

/** What a caller asks to have run. */
export interface Call {
  readonly name: string
  readonly input: Buffer
  readonly options: PolicyLayer | null
  readonly fallback: PolicyLayer | null
}

export interface Source {
  readonly topic: string
  readonly partition: number
  readonly offset: number
}

export interface Message {
  readonly key: Buffer | null
  readonly value: Buffer | null
  readonly headers: readonly { readonly name: string; readonly value: Buffer | null }[]
}

interface Fields {
  started: Call & { runId: string; kind: Kind; build: string | null; source: Source | null }
  identified: { kind: Kind }
  stepScheduled: Call & { step: number; inline: boolean; ordinal: number; key: string | null }
  timerStarted: { step: number; until: number }
  signalAwaited: { step: number; name: string; until: number | null }
  signalTaken: { step: number; name: string; wait: number | null }
  waitAbandoned: { step: number; wait: number }
  publishScheduled: { step: number; topic: string; message: Message }
  attemptStarted: { step: number; holder: string; lease: number }
  attemptFailed: { step: number; failure: Failure; retryAt: number }
  attemptLost: { step: number; crashed: boolean }
  retryDue: { step: number }
  stepCompleted: { step: number; result: Buffer }
  stepFailed: { step: number; failure: Failure }
  timerFired: { step: number }
  published: { step: number }
  publishRefused: { step: number; failure: Failure }
  signalReceived: { name: string; value: Buffer }
  blocked: { failure: Failure }
  unblocked: unknown
  closed: { status: ClosedStatus; result: Buffer | null; failure: Failure | null }
  signalHeld: { name: string; value: Buffer; until: number; parkAs: string; source: Source | null }
  signalsReleased: { count: number }
}

export type Event<Type extends keyof Fields = keyof Fields> = {
  [T in Type]: { readonly type: T; at: number } & Readonly<Fields[T]>
}[Type]

/** What a workflow's code asks for. The nth of a run has `step` n. */
export type WorkflowCommand = Event<
  'stepScheduled' | 'timerStarted' | 'signalAwaited' | 'signalTaken' | 'waitAbandoned' | 'publishScheduled'
>

export interface Events {
  readonly firstSeq: number
  readonly list: readonly Event[]
}

// An upper bound for the numbers, flags and short names of one event.
const FIXED_BYTES = 64
const LABEL_BYTES = 1024

/** At least the event's encoded size, and cheap to work out. */
export function sizeOfEvent(event: Event): number {
  switch (event.type) {
    case 'started':
      return FIXED_BYTES + sizeOfCall(event) + sizeOfText(event.build) + sizeOfText(event.source?.topic)
    case 'stepScheduled':
      return FIXED_BYTES + sizeOfCall(event) + sizeOfText(event.key)
    case 'stepCompleted':
      return FIXED_BYTES + event.result.length
    case 'closed':
      return FIXED_BYTES + (event.result?.length ?? 0) + sizeOfFailure(event.failure)
    case 'attemptFailed':
    case 'stepFailed':
    case 'publishRefused':
    case 'blocked':
      return FIXED_BYTES + sizeOfFailure(event.failure)
    case 'signalAwaited':
    case 'signalTaken':
      return FIXED_BYTES + sizeOfText(event.name)
    case 'signalReceived':
      return FIXED_BYTES + sizeOfText(event.name) + event.value.length
    case 'signalHeld':
      return 2 * LABEL_BYTES + event.value.length
    case 'publishScheduled':
      return FIXED_BYTES + event.topic.length + sizeOfMessage(event.message)
    default:
      return FIXED_BYTES
  }
}

export const sizeOfText = (text: string | null | undefined): number => (text ? 3 * text.length : 0)

export const sizeOfFailure = (of: Failure | null): number =>
  of ? sizeOfText(of.name) + sizeOfText(of.message) + (of.thrown?.length ?? 0) : 0

export const sizeOfCall = (call: Call): number =>
  sizeOfText(call.name) + call.input.length + sizeOfLayer(call.options) + sizeOfLayer(call.fallback)

const sizeOfLayer = (layer: PolicyLayer | null): number =>
  layer ? 2 * FIXED_BYTES + sizeOfText(layer.nonRetryable?.join()) : 0

export function sizeOfMessage({ key, value, headers }: Message): number {
  let bytes = (key?.length ?? 0) + (value?.length ?? 0)
  for (const header of headers) bytes += 8 + sizeOfText(header.name) + (header.value?.length ?? 0)
  return bytes
}
