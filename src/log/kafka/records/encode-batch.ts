import { crc32c } from '@node-rs/crc32'
import type { Header, NewRecord } from '../../log.js'
import { Code, Fault } from '../protocol/faults.js'
import type { Producer } from '../protocol/transactions.js'
import { writeInt64 } from '../protocol/wire.js'
import { At, Attribute, BATCH_BYTES_MAX, MAGIC } from './layout.js'

const NO_HEADERS: readonly Header[] = []

export interface Stamp {
  readonly producer: Producer
  readonly sequence: number
  readonly transactional: boolean
  readonly timestamp: number
}

/** Kafka's sequence numbers wrap from 2^31 - 1 to 0. */
export function sequenceAfter(sequence: number, recordCount: number): number {
  return (sequence + recordCount) % 2 ** 31
}

/** Measures the records, and then writes them straight into one buffer of that size. */
export function encodeBatch(records: readonly NewRecord[], stamp: Stamp): Buffer {
  if (records.length === 0) throw new Fault(Code.INVALID_RECORD, 'a batch needs at least one record')
  // For each record, the size of its key and then of its body.
  const sizes: number[] = []
  let total = At.records
  for (let index = 0; index < records.length; index++) {
    const record = records[index]!
    const keySize = sizeOf(record.key)
    const bodySize = 2 + varintSize(index) + fieldSize(keySize) + valueAndHeadersSize(record)
    sizes.push(keySize, bodySize)
    total += fieldSize(bodySize)
  }
  if (total > BATCH_BYTES_MAX) throw new Fault(Code.RECORD_LIST_TOO_LARGE, `a batch of ${total} bytes is too large`)

  const batch = Buffer.allocUnsafe(total)
  let at: number = At.records
  for (let index = 0; index < records.length; index++) {
    const { key, value, headers = NO_HEADERS } = records[index]!
    at = writeVarint(batch, at, sizes[index * 2 + 1]!)
    batch[at++] = 0 // No attributes.
    batch[at++] = 0 // The batch's own timestamp.
    at = writeVarint(batch, at, index)
    at = writeField(batch, at, key, sizes[index * 2]!)
    at = writeField(batch, at, value, sizeOf(value))
    at = writeVarint(batch, at, headers.length)
    for (const header of headers) {
      at = writeField(batch, at, header.name, sizeOf(header.name))
      at = writeField(batch, at, header.value, sizeOf(header.value))
    }
  }
  writeHeader(batch, records.length, stamp)
  return batch
}

/** Close to what `records` add to a batch. */
export function roughSize(records: readonly NewRecord[]): number {
  let size = 0
  for (const record of records) size += 10 + (record.key?.length ?? 0) + valueAndHeadersSize(record)
  return size
}

function writeHeader(batch: Buffer, count: number, { producer, sequence, transactional, timestamp }: Stamp): void {
  writeInt64(batch, 0, At.baseOffset)
  batch.writeInt32BE(batch.length - At.leaderEpoch, At.length)
  batch.writeInt32BE(0, At.leaderEpoch)
  batch[At.magic] = MAGIC
  batch.writeInt16BE(transactional ? Attribute.transactional : 0, At.attributes)
  batch.writeInt32BE(count - 1, At.lastOffsetDelta)
  writeInt64(batch, timestamp, At.firstTimestamp)
  writeInt64(batch, timestamp, At.maxTimestamp)
  batch.writeBigInt64BE(producer.id, At.producerId)
  batch.writeInt16BE(producer.epoch, At.producerEpoch)
  batch.writeInt32BE(sequence, At.firstSequence)
  batch.writeInt32BE(count, At.recordCount)
  batch.writeUInt32BE(crc32c(batch.subarray(At.attributes)), At.crc)
}

function valueAndHeadersSize({ value, headers = NO_HEADERS }: NewRecord): number {
  let size = fieldSize(sizeOf(value)) + varintSize(headers.length)
  for (const header of headers) size += fieldSize(sizeOf(header.name)) + fieldSize(sizeOf(header.value))
  return size
}

function sizeOf(field: Buffer | string | null): number {
  return field === null ? -1 : typeof field === 'string' ? Buffer.byteLength(field) : field.length
}

function fieldSize(size: number): number {
  return size < 0 ? 1 : varintSize(size) + size
}

function varintSize(value: number): number {
  return value < 2 ** 6 ? 1 : value < 2 ** 13 ? 2 : value < 2 ** 20 ? 3 : value < 2 ** 27 ? 4 : 5
}

function writeVarint(batch: Buffer, at: number, value: number): number {
  let zigzag = (value << 1) ^ (value >> 31)
  for (; zigzag > 0x7f; zigzag >>>= 7) batch[at++] = (zigzag & 0x7f) | 0x80
  batch[at] = zigzag
  return at + 1
}

function writeField(batch: Buffer, at: number, field: Buffer | string | null, size: number): number {
  at = writeVarint(batch, at, size)
  if (field === null) return at
  if (typeof field === 'string') batch.write(field, at, size)
  else batch.set(field, at)
  return at + size
}
