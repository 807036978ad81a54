import type { Format } from '../codec/formats.js'
import { FORMATS } from '../codec/message.js'
import { ValidationError } from '../core/errors.js'
import {
  checkChoice,
  checkFunction,
  checkName,
  checkOptions,
  checkSegment,
  checkTopic,
  invalid,
} from '../core/validate.js'
import { isDefinition, type Definition } from '../workflow/definition.js'
import { toMessageType, type Signal } from '../workflow/messages.js'
import type { StartOptions } from '../workflow/requests.js'

/** A record of your topic, as a receiver's callbacks get it. */
export interface SourceRecord<Value = unknown> {
  readonly topic: string
  readonly partition: number
  readonly offset: string
  readonly key: Buffer | null
  readonly value: Value
  /** Of several with one name, the last. */
  readonly headers: Readonly<Record<string, Buffer | null>>
  /** Milliseconds since the epoch. */
  readonly timestamp: number
}

type Callback<Value, Result> = (record: SourceRecord<Value>) => Result | PromiseLike<Result>

export interface ReceiverConfig<Input, Value = Input> {
  /** What has been read is remembered under this name. A new name reads the topic again. */
  name: string
  topic: string
  /** Where to begin, the first time. */
  from: 'beginning' | 'end' | Date
  /** Default `'json'`. */
  format?: Format
  /** Each record starts this workflow or job. */
  start?: Definition<Input> | string
  /** Or each record is this signal, for the run that `id` names. */
  signal?: Signal<unknown, Input> | string
  /** Default: `<name>:<topic>-<partition>-<offset>` for a start, and the key as text for a signal. */
  id?: Callback<Value, string>
  /** Default: the value. */
  input?: Callback<Value, NoInfer<Input>>
  /** Records for which this is false are skipped. */
  filter?: Callback<Value, boolean>
  options?: Callback<Value, Omit<StartOptions, 'id'>>
}

export interface Receiver extends Readonly<ReceiverConfig<unknown>> {
  readonly kind: 'receiver'
}

const CALLBACKS = ['id', 'input', 'filter', 'options'] as const

/**
 * Turns each record of a topic into one start or one signal, however often Kafka delivers it.
 *
 * @example
 * receiver({ name: 'orders', topic: 'orders', from: 'beginning', start: checkout })
 */
export function receiver<Input = string>(config: ReceiverConfig<Input, string> & { format: 'text' }): Receiver
export function receiver<Input = Buffer>(config: ReceiverConfig<Input, Buffer> & { format: 'bytes' }): Receiver
export function receiver<Input = unknown, Value = Input>(config: ReceiverConfig<Input, Value>): Receiver
export function receiver<Input, Value>(config: ReceiverConfig<Input, Value>): Receiver {
  checkOptions(config, ['name', 'topic', 'from', 'format', 'start', 'signal', ...CALLBACKS], 'A receiver')
  const { name, topic, from, format = 'json', start, signal } = config
  checkSegment(name, "A receiver's name")
  checkTopic(topic, "A receiver's topic")
  checkChoice(format, FORMATS, "A receiver's format")
  if (from !== 'beginning' && from !== 'end' && !(from instanceof Date && from.getTime() >= 0)) {
    throw invalid(`Receiver "${name}"'s from`, "'beginning', 'end' or a Date", from)
  }
  if ((start === undefined) === (signal === undefined))
    throw new ValidationError(`Receiver "${name}" needs either start or signal.`)
  if (signal !== undefined) toMessageType('signal', signal)
  if (typeof start === 'string') checkName(start, `Receiver "${name}"'s start`)
  else if (start !== undefined && !isDefinition(start)) {
    throw invalid(`Receiver "${name}"'s start`, 'a workflow, an activity or a name', start)
  }
  for (const key of CALLBACKS) if (config[key] !== undefined) checkFunction(config[key], `Receiver "${name}"'s ${key}`)
  return Object.freeze({ ...config, format, kind: 'receiver' }) as Receiver
}
