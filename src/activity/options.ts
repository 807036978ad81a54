import type { Duration } from '../core/duration.js'
import type { PolicyLayer } from '../core/values.js'
import { checkChoice, checkDuration, checkName, checkOptions, invalid } from '../core/validate.js'

export interface RetryOptions {
  /** Counts the first attempt: `1` means no retry. `Infinity` is allowed. Default 10. */
  maxAttempts?: number
  /** Default 1 s. */
  initialDelay?: Duration
  /** What each delay is multiplied by. Default 2. */
  factor?: number
  /** Default 5 min. */
  maxDelay?: Duration
  /** Names of errors that fail the activity at once. */
  nonRetryable?: readonly string[]
  /** With `'block'`, the run waits for its handle's `retry()` once the attempts are used up. Default `'fail'`. */
  onExhausted?: 'fail' | 'block'
}

export interface TimeoutOptions {
  /** How long an attempt may wait for a slot. Not retried. */
  scheduleToStart?: Duration
  /** How long one attempt may run. Default 10 min. */
  startToClose?: Duration
  /** How long all attempts and waits may take together. Not retried. */
  scheduleToClose?: Duration
  /** How long an attempt may go without calling `ctx.heartbeat()`. */
  heartbeat?: Duration
}

export interface ActivityOptions {
  retry?: RetryOptions
  timeouts?: TimeoutOptions
}

export interface RunTimeout {
  /** How long one run of a workflow may take. A retry, or continuing as new, starts the clock again. */
  run?: Duration
}

export interface WorkflowOptions {
  /** A workflow is not retried unless it has this. */
  retry?: RetryOptions
  timeouts?: RunTimeout
}

export const ACTIVITY_OPTIONS = ['retry', 'timeouts'] as const

const RETRY = ['maxAttempts', 'initialDelay', 'factor', 'maxDelay', 'nonRetryable', 'onExhausted']
const ATTEMPT_TIMEOUTS = ['scheduleToStart', 'startToClose', 'scheduleToClose', 'heartbeat']
const TIMEOUTS = { activity: ATTEMPT_TIMEOUTS, workflow: ['run'], either: [...ATTEMPT_TIMEOUTS, 'run'] }

type Timeouts = TimeoutOptions & RunTimeout

const NON_RETRYABLE_MAX = 100

/** Checks `retry` and `timeouts`, and gives them as one layer; `null` if there are none. */
export function toPolicyLayer(
  options: { retry?: RetryOptions; timeouts?: Timeouts },
  of: keyof typeof TIMEOUTS = 'either',
): PolicyLayer | null {
  if (options.retry === undefined && options.timeouts === undefined) return null
  const { retry = {}, timeouts = {} } = options
  checkOptions(retry, RETRY, 'retry')
  checkOptions(
    timeouts,
    TIMEOUTS[of],
    of === 'either' ? 'timeouts' : `The timeouts of ${of === 'activity' ? 'an' : 'a'} ${of}`,
  )
  const { maxAttempts = null, factor = null, nonRetryable = null } = retry
  if (maxAttempts !== null && maxAttempts !== Infinity && !(Number.isInteger(maxAttempts) && maxAttempts >= 1)) {
    throw invalid('retry.maxAttempts', 'a whole number from 1 (no retry), or Infinity', maxAttempts)
  }
  if (factor !== null && !(Number.isFinite(factor) && factor >= 1)) throw invalid('retry.factor', '1 or more', factor)
  if (nonRetryable !== null && !(Array.isArray(nonRetryable) && nonRetryable.length <= NON_RETRYABLE_MAX)) {
    throw invalid('retry.nonRetryable', `a list of up to ${NON_RETRYABLE_MAX} error names`, nonRetryable)
  }
  return {
    maxAttempts,
    initialDelay: retry.initialDelay === undefined ? null : checkDuration(retry.initialDelay, 'retry.initialDelay'),
    factor,
    maxDelay: retry.maxDelay === undefined ? null : checkDuration(retry.maxDelay, 'retry.maxDelay'),
    nonRetryable: nonRetryable?.map((name) => checkName(name, 'A name in retry.nonRetryable')) ?? null,
    onExhausted:
      retry.onExhausted === undefined ? null : checkChoice(retry.onExhausted, ['fail', 'block'], 'retry.onExhausted'),
    run: timeoutOf(timeouts, 'run'),
    scheduleToStart: timeoutOf(timeouts, 'scheduleToStart'),
    startToClose: timeoutOf(timeouts, 'startToClose'),
    scheduleToClose: timeoutOf(timeouts, 'scheduleToClose'),
    heartbeat: timeoutOf(timeouts, 'heartbeat'),
  }
}

function timeoutOf(timeouts: Timeouts, key: keyof Timeouts): number | null {
  if (timeouts[key] === undefined) return null
  const ms = checkDuration(timeouts[key], `timeouts.${key}`)
  if (ms === 0) throw invalid(`timeouts.${key}`, 'longer than 0, or left out', timeouts[key])
  return ms
}
