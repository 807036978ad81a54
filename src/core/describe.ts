import type { Catalog } from './actor.js'
import type { Description, Wait } from './commands.js'
import type { Failure } from './events.js'
import type { Pending, Run } from './run.js'

const WAITS_LISTED_MAX = 200

export function describe(run: Run, catalog: Catalog): Description {
  const { runId, name, build, source, at } = run.started
  const waitingOn: Wait[] = []
  const lacksCode = !run.closed && run.kind !== 'job' && catalog.kindOf(name) !== 'workflow'
  if (lacksCode || run.blocked) waitingOn.push({ kind: 'code', name, since: run.events.at(-1)!.at, until: null })
  let refusal: Failure | null = null
  let lastFailure: Failure | null = null
  for (const pending of run.pending.values()) {
    if (waitingOn.length < WAITS_LISTED_MAX) waitingOn.push(waitOf(pending, catalog))
    if (pending.kind === 'publish') refusal ??= pending.refusal
    if (pending.kind === 'activity') lastFailure ??= pending.lastFailure
  }
  const isQueued = run.kind === 'job' ? run.runningAttempts === 0 : lacksCode && run.seen === 0
  return {
    type: 'description',
    runId,
    name,
    kind: run.kind,
    status: run.closed?.status ?? (run.blocked || refusal ? 'blocked' : isQueued ? 'queued' : 'running'),
    attempt: run.attempt,
    build,
    startedAt: at,
    closedAt: run.closed?.at ?? null,
    waitingOn,
    failure: run.closed?.failure ?? run.blocked ?? refusal ?? lastFailure,
    source,
    unreadSignals: run.unreadSignals,
  }
}

function waitOf(pending: Pending, catalog: Catalog): Wait {
  if (pending.kind === 'activity') {
    const { call, attempt, retryAt } = pending
    const hasCode = attempt || (call.type === 'stepScheduled' && call.inline) || catalog.kindOf(call.name) === 'job'
    return { kind: hasCode ? 'activity' : 'code', name: call.name, since: call.at, until: retryAt }
  }
  const { event } = pending
  switch (event.type) {
    case 'publishScheduled':
      return { kind: 'publish', name: event.topic, since: event.at, until: null }
    case 'signalAwaited':
      return { kind: 'signal', name: event.name, since: event.at, until: event.until }
    case 'timerStarted':
      return { kind: 'timer', name: 'sleep', since: event.at, until: event.until }
  }
}
