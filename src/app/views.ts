// What callers see of a run.
import { toError } from '../codec/failure.js'
import type { PayloadCodec } from '../codec/payload.js'
import type { Description } from '../core/commands.js'
import type { ClosedStatus, Event, Failure, Message, Source } from '../core/events.js'

export type RunStatus = 'queued' | 'running' | 'blocked' | ClosedStatus

export interface ErrorView {
  name: string
  message: string
  stack?: string
  code?: string
}

export interface SourceView {
  topic: string
  partition: number
  offset: string
}

export interface RunDescription {
  id: string
  runId: string
  name: string
  kind: 'workflow' | 'job' | 'record'
  queue: string
  status: RunStatus
  /** A job's latest attempt. */
  attempt: number
  /** The `build` of the worker that started it. */
  build: string | undefined
  attributes: Record<string, unknown>
  startedAt: Date
  closedAt: Date | undefined
  waitingOn: { kind: 'activity' | 'timer' | 'signal' | 'publish' | 'code'; name: string; since: Date; until?: Date }[]
  /** Why it ended or is blocked, or else the last error of an activity that is being retried. */
  error: ErrorView | undefined
  /** The record that it came from. */
  source: SourceView | undefined
  unreadSignals: number
}

/** Safe for JSON: times are ISO text, and a payload that is not plain JSON is its stored form under `$odradek`. */
export interface HistoryEvent {
  seq: number
  at: string
  type: Event['type']
  /** Of the workflow, step, signal or topic that it concerns. */
  name?: string
  step?: number
  [detail: string]: unknown
}

export function toDescription(id: string, queue: string, found: Description, payloads: PayloadCodec): RunDescription {
  const { runId, name, kind, attempt, build, startedAt, closedAt, failure, source, unreadSignals } = found
  return {
    id,
    runId,
    name,
    kind: kind === 'unknown' ? 'workflow' : kind,
    queue,
    status: found.status as RunStatus,
    attempt,
    build: build ?? undefined,
    attributes: {},
    startedAt: new Date(startedAt),
    closedAt: closedAt === null ? undefined : new Date(closedAt),
    waitingOn: found.waitingOn.map((wait) => ({
      kind: wait.kind as RunDescription['waitingOn'][number]['kind'],
      name: wait.name,
      since: new Date(wait.since),
      ...(wait.until !== null && { until: new Date(wait.until) }),
    })),
    error: failure ? toErrorView(failure, payloads) : undefined,
    source: source ? toSourceView(source) : undefined,
    unreadSignals,
  }
}

export function toHistory(events: readonly Event[], payloads: PayloadCodec): HistoryEvent[] {
  const stepNames = new Map<number, string>()
  return events.map((event, index) => {
    const view: HistoryEvent = { seq: index + 1, at: new Date(event.at).toISOString(), type: event.type }
    for (const [field, value] of Object.entries(event)) {
      const detail = value === null || field in view ? undefined : toDetail(field, value, payloads)
      if (detail !== undefined) view[field === 'failure' ? 'error' : field] = detail
    }
    if (event.type === 'publishScheduled') view.name = event.topic
    if (view.step !== undefined && view.name !== undefined) stepNames.set(view.step, view.name)
    // A job's one step bears its name.
    const isAttempt = event.type.startsWith('attempt') || event.type === 'retryDue'
    const name = stepNames.get(view.step ?? 0) ?? (isAttempt ? (events[0] as Event<'started'>).name : undefined)
    return name === undefined ? view : { ...view, name }
  })
}

function toDetail(field: string, value: unknown, payloads: PayloadCodec): unknown {
  if (Buffer.isBuffer(value)) return value.length > 0 ? payloads.toJson(value) : undefined
  switch (field) {
    case 'until':
    case 'retryAt':
      return new Date(value as number).toISOString()
    case 'failure':
      return toErrorView(value as Failure, payloads)
    case 'source':
      return toSourceView(value as Source)
    case 'message':
      return toMessageView(value as Message)
    case 'options':
    case 'fallback':
      return Object.fromEntries(
        Object.entries(value as object).flatMap(([key, each]) =>
          each === null ? [] : [[key, each === Infinity ? 'Infinity' : each]],
        ),
      )
    default:
      return value
  }
}

function toErrorView(failure: Failure, payloads: PayloadCodec): ErrorView {
  const { name, message, stack, code } = toError(failure, payloads) as Error & { code?: unknown }
  // The stack of an error that the runtime raised would only point here.
  return { name, message, ...(failure.thrown && stack && { stack }), ...(typeof code === 'string' && { code }) }
}

const toSourceView = ({ topic, partition, offset }: Source): SourceView => ({
  topic,
  partition,
  offset: String(offset),
})

function toMessageView({ key, value, headers }: Message) {
  const base64 = (bytes: Buffer | null) => bytes?.toString('base64') ?? null
  return {
    key: base64(key),
    value: base64(value),
    headers: headers.map((each) => ({ name: each.name, value: base64(each.value) })),
  }
}
