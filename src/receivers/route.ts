// What each kind of receiver makes of a record.
import { isUtf8 } from 'node:buffer'
import { randomUUID } from 'node:crypto'
import { decodeValue } from '../codec/formats.js'
import { andThen, applySchema } from '../codec/schema.js'
import type { CommandBody } from '../core/commands.js'
import { ValidationError } from '../core/errors.js'
import type { QueueAddress, Source } from '../core/values.js'
import { checkId, checkName, checkOptions } from '../core/validate.js'
import type { LogRecord } from '../log/log.js'
import type { Queue } from '../runtime/queue/directory.js'
import { toMessageType } from '../workflow/messages.js'
import {
  addressOf,
  START_OPTIONS,
  toSignal,
  toStart,
  type StartOptions,
  type StartSettings,
} from '../workflow/requests.js'
import type { Receiver, SourceRecord } from './definition.js'

export interface Delivery {
  readonly id: string
  readonly to: QueueAddress
  readonly body: CommandBody
}

export interface Route {
  readonly name: string
  readonly group: string
  readonly topic: string
  readonly from: Receiver['from']
  /** The queue whose owners keep the marks. */
  readonly home: QueueAddress
  /**
   * A mark holds only if a record goes to the same owner each time it is read. Where user code chooses, the source
   * partition feeds one fixed owner instead, which takes the mark and forwards.
   */
  readonly isForwarded: boolean
  /** Whether the topic is Odradek's, to be trimmed once read. */
  readonly isOwn: boolean
  readonly carriesSignals: boolean
  /** `undefined` skips the record, and a throw parks it. `recordId` names it by its coordinates. */
  deliver(record: LogRecord, source: Source, recordId: string): Delivery | undefined | Promise<Delivery | undefined>
}

/** The built-in receiver of `.signals`. */
export function signalsRoute({ name, topics, address }: Queue, { payloads }: StartSettings): Route {
  return {
    name: '.signals',
    group: `${name}.signals`,
    carriesSignals: true,
    topic: topics.signals,
    from: 'beginning',
    home: address,
    isForwarded: false,
    isOwn: true,
    deliver({ key, value, headers }, source, parkAs) {
      const header = headers.findLast((each) => each.name.toLowerCase() === 'signal')?.value
      if (!header) throw new ValidationError('A signal needs a header "signal" that holds its name.')
      const signal = checkName(textOf(header, 'The header "signal"'), 'The header "signal"')
      const decoded = value?.length ? decodeValue('json', value) : undefined
      const body = toSignal(signal, decoded, { parkAs, source, dedupe: null }, payloads)
      return { id: idFromKey(key), to: address, body }
    },
  }
}

export function receiverRoute(receiver: Receiver, queue: Queue, settings: StartSettings): Route {
  const { name, topic, from, format = 'json', start, signal } = receiver
  const isForwarded = signal !== undefined || receiver.id !== undefined || receiver.options !== undefined
  const home = addressOf({}, start, queue.address)

  const signalType = signal === undefined ? undefined : toMessageType('signal', signal)
  const schema = typeof start === 'object' ? start.input : signalType?.schema

  function toBody(input: unknown, options: StartOptions, source: Source, recordId: string): CommandBody {
    checkOptions(options, signalType ? ['queue', 'domain'] : START_OPTIONS, 'What options returns')
    if (signalType)
      return toSignal(signalType.name, input, { parkAs: recordId, source, dedupe: null }, settings.payloads)
    // Nobody would hear of a refusal, so a repeat attaches.
    const manner = {
      runId: randomUUID(),
      reply: 'none',
      ifOpen: 'attach',
      ifClosed: 'attach',
      fresh: !isForwarded,
      source,
      signal: null,
    } as const
    return toStart(start!, input, options, manner, settings)
  }

  function toDelivery(id: string, input: unknown, options: StartOptions, source: Source, recordId: string) {
    const delivery = {
      id,
      to: addressOf(options, start, queue.address),
      body: toBody(input, options, source, recordId),
    }
    return andThen(applySchema(schema, input, 'The record'), () => delivery)
  }

  async function withCallbacks(record: SourceRecord, source: Source, recordId: string) {
    if (receiver.filter && !(await receiver.filter(record))) return undefined
    const id = receiver.id
      ? checkId(await receiver.id(record), 'What id returns')
      : start
        ? recordId
        : idFromKey(record.key)
    const input = receiver.input ? await receiver.input(record) : record.value
    const options: StartOptions = (await receiver.options?.(record)) ?? {}
    if (options.id !== undefined)
      throw new ValidationError("A receiver's options cannot give the id. Use its id callback.")
    return toDelivery(id, input, options, source, recordId)
  }

  return {
    name,
    group: `${queue.name}.receivers.${name}`,
    topic,
    from,
    home,
    isForwarded,
    isOwn: false,
    carriesSignals: signal !== undefined,
    deliver(record, source, recordId) {
      if (!record.value) return undefined
      const value = decodeValue(format, record.value)
      if (!isForwarded && !receiver.filter && !receiver.input) return toDelivery(recordId, value, {}, source, recordId)
      const { key, timestamp, offset } = record
      const headers = Object.fromEntries(record.headers.map((header) => [header.name, header.value]))
      return withCallbacks({ ...source, offset: String(offset), key, value, headers, timestamp }, source, recordId)
    },
  }
}

function idFromKey(key: Buffer | null): string {
  if (!key) throw new ValidationError('A signal needs a key: the id of the run that it is for.')
  return checkId(textOf(key, "A signal's key"), "A signal's key")
}

function textOf(bytes: Buffer, what: string): string {
  if (!isUtf8(bytes)) throw new ValidationError(`${what} is not valid UTF-8. Have its producer write it as text.`)
  return bytes.toString()
}
