export { activity, type ActivityConfig, type ActivityContext, type ActivityDefinition } from './activity/definition.js'
export type { ActivityOptions, RetryOptions, TimeoutOptions } from './activity/options.js'
export type { App } from './app/app.js'
export { connect } from './app/connect.js'
export type { Handle, StartedHandle } from './app/handle.js'
export type { ConnectOptions } from './app/settings.js'
export type { HistoryEvent, RunDescription, RunStatus } from './app/views.js'
export type { Worker, WorkerHealth, WorkerOptions } from './app/worker.js'
export type { Format } from './codec/formats.js'
export type { OutgoingRecord } from './codec/message.js'
export type { Duration } from './core/duration.js'
export {
  AlreadyStartedError,
  CancelledError,
  ConfigError,
  ForbiddenError,
  LimitError,
  NotFoundError,
  OdradekError,
  ReplayError,
  RetryAfterError,
  TerminalError,
  TerminatedError,
  TimeoutError,
  ValidationError,
} from './core/errors.js'
export { receiver, type Receiver, type ReceiverConfig, type SourceRecord } from './receivers/definition.js'
export type { StartOptions } from './runtime/queue/starts.js'
export type { Registration } from './runtime/worker/registry.js'
export {
  signal,
  workflow,
  type CallOptions,
  type Definition,
  type Signal,
  type WorkflowConfig,
  type WorkflowContext,
  type WorkflowDefinition,
} from './workflow/definition.js'
