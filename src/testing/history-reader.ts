// Turns what `handle.history()` gives back into events. The Avro schema says which fields each must have.
import avro from 'avsc'
import { shownName, TIME_FIELDS } from '../app/history.js'
import { loadSchemas, tagOf } from '../codec/avro.js'
import type { PayloadCodec } from '../codec/payload.js'
import { ValidationError } from '../core/errors.js'
import type { Event } from '../core/events.js'
import { checkId, checkSegment, invalid } from '../core/validate.js'
import { NO_BYTES } from '../core/values.js'
import type { Target } from '../workflow/requests.js'

type Fields = Record<string, unknown>
type Reader = (type: avro.Type, shown: unknown, path: string, field?: string) => unknown

const { ArrayType, BytesType, RecordType, UnwrappedUnionType, WrappedUnionType } = avro.types

let eventList: avro.Type | undefined

export function readHistory(history: unknown, payloads: PayloadCodec): Target & { events: Event[] } {
  const first = Array.isArray(history) ? (history[0] as Fields | undefined) : undefined
  if (first?.type !== 'started')
    throw invalid('The history', "what handle.history() gives: a list that begins with a 'started' event", history)
  const gap = (history as (Fields | null)[]).findIndex((event, index) => event?.seq !== index + 1)
  if (gap >= 0) throw new ValidationError(`The history is not whole: history[${gap}] must have seq ${gap + 1}.`)
  eventList ??= (loadSchemas()('Events').standard as avro.types.RecordType).field('list').type
  return {
    id: checkId(first.id, 'history[0].id'),
    address: {
      domain: checkSegment(first.domain, 'history[0].domain'),
      queue: checkSegment(first.queue, 'history[0].queue'),
    },
    events: readerOf(payloads)(eventList, history, 'history') as Event[],
  }
}

function readerOf(payloads: PayloadCodec): Reader {
  const read: Reader = (type, shown, path, field = '') => {
    if (type instanceof UnwrappedUnionType || type instanceof WrappedUnionType)
      return readUnion(type.types, shown, path, field)
    if (type instanceof RecordType) return readRecord(type, shown, path)
    if (type instanceof BytesType)
      return /\.message\./.test(path) ? Buffer.from(String(shown), 'base64') : payloads.fromJson(shown)
    if (!(type instanceof ArrayType)) return readScalar(type, shown, path, field)
    if (shown !== undefined && !Array.isArray(shown)) throw invalid(path, 'a list', shown)
    return (shown ?? []).map((item: unknown, index) => read(type.itemsType, item, `${path}[${index}]`))
  }

  function readUnion(branches: readonly avro.Type[], shown: unknown, path: string, field: string): unknown {
    if (branches[0]!.typeName === 'null') return shown === undefined ? null : read(branches[1]!, shown, path, field)
    const tag = (shown as Fields | null | undefined)?.type
    const branch = branches.find(({ name }) => tagOf(name!) === tag)
    if (!branch) throw invalid(`${path}.type`, 'one that this version of Odradek knows', tag)
    return { type: tag, ...(read(branch, shown, path) as Fields) }
  }

  function readRecord({ fields }: avro.types.RecordType, shown: unknown, path: string): Fields {
    if (typeof shown !== 'object' || shown === null) throw invalid(path, 'an object', shown)
    const record: Fields = {}
    for (const { name, type } of fields)
      record[name] = read(type, (shown as Fields)[shownName(name)], `${path}.${shownName(name)}`, name)
    // History shows alike what differs only in these ways.
    if (record.inline) record.input = NO_BYTES
    if (record.thrown) record.message = null
    return record
  }

  return read
}

function readScalar(type: avro.Type, shown: unknown, path: string, field: string): unknown {
  if (field === 'attributes') return JSON.stringify(shown)
  if (shown === 'Infinity' && type.typeName === 'double') return Infinity
  const isTime = TIME_FIELDS.includes(field)
  const value = field === 'offset' ? Number(shown) : isTime && typeof shown === 'string' ? Date.parse(shown) : shown
  if (type.isValid(value)) return value
  throw invalid(path, isTime ? 'an ISO time' : `a valid ${type.name ?? type.typeName}`, shown)
}
