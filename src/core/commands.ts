// What reaches an owner through its inbox, and what it answers. `schemas/command.avsc` documents each.
import {
  sizeOfCall,
  sizeOfFailure,
  sizeOfText,
  type Call,
  type Events,
  type Failure,
  type Kind,
  type Source,
} from './events.js'

export interface QueueAddress {
  readonly domain: string
  readonly queue: string
}

export type IfOpen = 'fail' | 'attach' | 'terminate'
export type IfClosed = 'allowFailed' | 'allow' | 'reject' | 'attach'

export interface Start extends Call {
  readonly type: 'start'
  readonly runId: string
  readonly kind: Kind
  readonly ifOpen: IfOpen
  readonly ifClosed: IfClosed
  readonly fresh: boolean
  readonly source: Source | null
  readonly reply: 'none' | 'started' | 'result'
}

export interface Signal {
  readonly type: 'signal'
  readonly name: string
  readonly value: Buffer
  readonly parkAs: string
  readonly source: Source | null
}

export interface Park {
  readonly type: 'park'
  readonly runId: string
  readonly name: string
  readonly input: Buffer
  readonly failure: Failure
  readonly source: Source | null
}

export interface Recall {
  readonly type: 'recall'
  readonly runId: string
}

export interface Read {
  readonly type: 'read'
  readonly what: 'result' | 'description' | 'history'
  readonly runId: string | null
  readonly fromSeq: number
}

export interface AttemptOutcome {
  readonly result: Buffer | null
  readonly failure: Failure | null
  readonly terminal: boolean
  readonly retryAt: number | null
}

export interface EndAttempt extends AttemptOutcome {
  readonly type: 'endAttempt'
  readonly step: number
  readonly holder: string
  readonly lease: number
}

export type CommandBody = Start | Signal | Park | Recall | Read | EndAttempt

export interface Command {
  readonly position: number
  readonly id: string
  readonly forwardTo: QueueAddress | null
  readonly body: CommandBody
}

export interface Sender {
  readonly sender: string
  readonly client: { readonly replyPartition: number; readonly acknowledged: number } | null
}

export interface Envelope extends Sender {
  readonly commands: readonly Command[]
}

export interface Verdict {
  readonly runId: string
  readonly failure: Failure | null
}

export interface Wait {
  readonly kind: string
  readonly name: string
  readonly since: number
  readonly until: number | null
}

export interface Description {
  readonly type: 'description'
  readonly runId: string
  readonly name: string
  readonly kind: Kind
  readonly status: string
  readonly attempt: number
  readonly build: string | null
  readonly startedAt: number
  readonly closedAt: number | null
  readonly waitingOn: readonly Wait[]
  readonly failure: Failure | null
  readonly source: Source | null
  readonly unreadSignals: number
}

export type ReplyBody =
  | { readonly type: 'accepted'; readonly verdict: Verdict | null }
  | { readonly type: 'result'; readonly result: Buffer | null; readonly failure: Failure | null }
  | Description
  | { readonly type: 'historyPage'; readonly runId: string; readonly eventCount: number; readonly events: Events }

export interface Reply {
  readonly position: number
  readonly body: ReplyBody
}

/** At least the command's encoded size. */
export function sizeOfCommand({ id, forwardTo, body }: Command): number {
  const bytes = 96 + sizeOfText(id) + (forwardTo ? forwardTo.domain.length + forwardTo.queue.length : 0)
  switch (body.type) {
    case 'start':
      return bytes + sizeOfCall(body) + sizeOfText(body.source?.topic)
    case 'signal':
      return bytes + sizeOfText(body.name) + body.value.length + 2 * sizeOfText(body.parkAs)
    case 'park':
      return bytes + 1024 + body.input.length + sizeOfFailure(body.failure)
    case 'endAttempt':
      return bytes + (body.result?.length ?? 0) + sizeOfFailure(body.failure)
    case 'recall':
    case 'read':
      return bytes
  }
}
