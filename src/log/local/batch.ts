import { crc32c } from '@node-rs/crc32'
import type { Header, LogRecord, NewRecord } from '../log.js'

// A stored batch, little-endian. The header is a CRC-32C of all that follows, then four doubles.
// A record is its offset less the base, a key, a value, a count of headers, and a name and a value for each.
// Each piece of bytes has its length before it, which is -1 for null. Counts and lengths take four bytes.
const BASE_OFFSET_AT = 4
const TIMESTAMP_AT = 12
const LATEST_TIMESTAMP_AT = 20
const COMPACTED_AT = 28
const HEADER_BYTES = 36
const RECORD_OVERHEAD = { stored: 16, kafka: 7 }
const RECORD_HEADER_OVERHEAD = { stored: 8, kafka: 2 }
const KAFKA_BATCH_OVERHEAD = 61

const NO_HEADERS: readonly Header[] = Object.freeze([])

export interface BatchHeader {
  readonly baseOffset: number
  readonly timestamp: number
  /** The highest timestamp in the partition so far. It can be searched even if the clock has gone back. */
  readonly latestTimestamp: number
  /** When compaction first kept a tombstone of this batch, or 0. */
  readonly compactedAtMs: number
}

export interface StoredBatch extends BatchHeader {
  readonly records: readonly LogRecord[]
}

/** Records encoded ahead of the write lock, with the header still to be filled in by `sealBatch`. */
export interface PackedBatch {
  readonly bytes: Buffer
  readonly count: number
  readonly hasNullKey: boolean
  /** The least that Kafka would count against `max.message.bytes`, so that what it takes is taken here too. */
  readonly kafkaBytes: number
}

export function packBatch(records: readonly NewRecord[], deltaOf = (index: number) => index): PackedBatch {
  let contentBytes = 0
  let headerCount = 0
  for (const { key, value, headers = NO_HEADERS } of records) {
    contentBytes += byteLength(key) + byteLength(value)
    headerCount += headers.length
    for (const header of headers) contentBytes += byteLength(header.name) + byteLength(header.value)
  }
  const size = (form: 'stored' | 'kafka') =>
    contentBytes + records.length * RECORD_OVERHEAD[form] + headerCount * RECORD_HEADER_OVERHEAD[form]

  const bytes = Buffer.allocUnsafe(HEADER_BYTES + size('stored'))
  let at = HEADER_BYTES
  records.forEach(({ key, value, headers = NO_HEADERS }, index) => {
    at = bytes.writeInt32LE(deltaOf(index), at)
    at = writePiece(bytes, writePiece(bytes, at, key), value)
    at = bytes.writeInt32LE(headers.length, at)
    for (const header of headers) at = writePiece(bytes, writePiece(bytes, at, header.name), header.value)
  })
  const hasNullKey = records.some((record) => record.key === null)
  return { bytes, count: records.length, hasNullKey, kafkaBytes: KAFKA_BATCH_OVERHEAD + size('kafka') }
}

export function sealBatch({ bytes }: PackedBatch, header: BatchHeader): Buffer {
  bytes.writeDoubleLE(header.baseOffset, BASE_OFFSET_AT)
  bytes.writeDoubleLE(header.timestamp, TIMESTAMP_AT)
  bytes.writeDoubleLE(header.latestTimestamp, LATEST_TIMESTAMP_AT)
  bytes.writeDoubleLE(header.compactedAtMs, COMPACTED_AT)
  bytes.writeUInt32LE(crc32c(bytes.subarray(BASE_OFFSET_AT)))
  return bytes
}

/** Gives `undefined` for a damaged batch. */
export function unpackBatch(bytes: Buffer): StoredBatch | undefined {
  if (bytes.length <= HEADER_BYTES || bytes.readUInt32LE() !== crc32c(bytes.subarray(BASE_OFFSET_AT))) return undefined
  const baseOffset = bytes.readDoubleLE(BASE_OFFSET_AT)
  const timestamp = bytes.readDoubleLE(TIMESTAMP_AT)
  let at = HEADER_BYTES
  const readInteger = () => bytes.readInt32LE((at += 4) - 4)
  const readPiece = () => {
    const length = readInteger()
    return length < 0 ? null : bytes.subarray(at, (at += length))
  }
  const readHeader = () => ({ name: readPiece()!.toString(), value: readPiece() })

  const records: LogRecord[] = []
  while (at < bytes.length) {
    const offset = baseOffset + readInteger()
    const key = readPiece()
    const value = readPiece()
    const length = readInteger()
    const headers = length === 0 ? NO_HEADERS : Array.from({ length }, readHeader)
    records.push({ offset, timestamp, key, value, headers })
  }
  const latestTimestamp = bytes.readDoubleLE(LATEST_TIMESTAMP_AT)
  return { baseOffset, timestamp, latestTimestamp, compactedAtMs: bytes.readDoubleLE(COMPACTED_AT), records }
}

function byteLength(piece: Buffer | string | null): number {
  return typeof piece === 'string' ? Buffer.byteLength(piece) : (piece?.length ?? 0)
}

function writePiece(bytes: Buffer, at: number, piece: Buffer | string | null): number {
  if (piece === null) return bytes.writeInt32LE(-1, at)
  let length = piece.length
  if (typeof piece === 'string') length = bytes.write(piece, at + 4)
  else bytes.set(piece, at + 4)
  return bytes.writeInt32LE(length, at) + length
}
