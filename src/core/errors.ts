import { A_DURATION, parseDuration, type Duration } from './duration.js'

const BRANDS = Symbol.for('odradek.error')

/** The base of every error that Odradek throws. `code` is stable; the message says what to do. */
export abstract class OdradekError extends Error {
  abstract readonly code: string

  // A process may load two copies of the library, so the library's own classes are matched by code.
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (Function.prototype[Symbol.hasInstance].call(this, value)) return true
    if (!(value instanceof Error) || !(BRANDS in value)) return false
    return this === OdradekError || (libraryErrors.includes(this as never) && value[BRANDS] === this.name)
  }
}

/** Fails an activity at once, with no retry. */
export class TerminalError extends OdradekError {
  readonly code: string = 'TERMINAL'
}

/** Fails this attempt and sets the time of the next one. */
export class RetryAfterError extends OdradekError {
  readonly code: string = 'RETRY_AFTER'
  /** Milliseconds from the failure, or a time. */
  readonly retryAfter: number | Date

  constructor(when: Duration | Date, options?: ErrorOptions) {
    const retryAfter = when instanceof Date ? when : parseDuration(when)
    if (retryAfter === undefined || Number.isNaN(Number(retryAfter))) {
      throw new ValidationError(`RetryAfterError takes a valid Date or ${A_DURATION}.`)
    }
    super(`Retry after ${typeof retryAfter === 'number' ? `${retryAfter} ms` : retryAfter.toISOString()}.`, options)
    this.retryAfter = retryAfter
  }
}

/** The id is taken by a run that `ifOpen` or `ifClosed` does not allow to be replaced. */
export class AlreadyStartedError extends OdradekError {
  readonly code: string = 'ALREADY_STARTED'
}

/** No run has this id, or its retention has ended. */
export class NotFoundError extends OdradekError {
  readonly code: string = 'NOT_FOUND'
}

/** What was being waited for was cancelled. */
export class CancelledError extends OdradekError {
  readonly code: string = 'CANCELLED'
  /** Present if a step or child completed although it was asked to stop: what it returned. */
  declare result?: unknown
}

/** The run was ended from outside, with no clean-up. */
export class TerminatedError extends OdradekError {
  readonly code: string = 'TERMINATED'
}

export type TimeoutKind = 'scheduleToStart' | 'startToClose' | 'scheduleToClose' | 'heartbeat' | 'run' | 'wait'

/** A timeout passed. With `kind` `'wait'` only the caller gave up, and the outcome is unknown. */
export class TimeoutError extends OdradekError {
  readonly code: string = 'TIMEOUT'
  readonly kind: TimeoutKind

  constructor(kind: TimeoutKind, message: string, options?: ErrorOptions) {
    super(message, options)
    this.kind = kind
  }
}

/** An argument, option or record is not acceptable. */
export class ValidationError extends OdradekError {
  readonly code: string = 'VALIDATION'
}

/** A stated limit was passed. Never retried. */
export class LimitError extends OdradekError {
  readonly code: string = 'LIMIT'
}

/** The cluster, a topic or a setting is not as Odradek needs it. */
export class ConfigError extends OdradekError {
  readonly code: string = 'CONFIG'
}

/** The caller may not do this. */
export class ForbiddenError extends OdradekError {
  readonly code: string = 'FORBIDDEN'
}

/** A workflow's code does not match its history, or waits for something that is not durable. */
export class ReplayError extends OdradekError {
  readonly code: string = 'REPLAY'
}

export const libraryErrors = [
  TerminalError,
  RetryAfterError,
  AlreadyStartedError,
  NotFoundError,
  CancelledError,
  TerminatedError,
  TimeoutError,
  ValidationError,
  LimitError,
  ConfigError,
  ForbiddenError,
  ReplayError,
] as const

for (const { name, prototype } of libraryErrors) {
  Object.defineProperties(prototype, { name: { value: name, writable: true }, [BRANDS]: { value: name } })
}
