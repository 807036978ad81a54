import { crc32c } from '@node-rs/crc32'
import type { Header, LogRecord, Page } from '../../log.js'
import { Code, Fault, messageOf } from '../protocol/faults.js'
import type { Fetched } from '../protocol/fetch.js'
import { Decoder, readInt64 } from '../protocol/wire.js'
import { decompress } from './codecs.js'
import { At, Attribute, MAGIC } from './layout.js'

/** A page of compressed batches ends with the one that takes it past this size. */
const EXPANDED_PAGE_BYTES = 8 * 1024 * 1024
const ABORT_MARKER = 0
const NO_HEADERS: readonly Header[] = Object.freeze([])

type Source = Pick<Fetched, 'batches' | 'aborted' | 'lastStableOffset'>

/**
 * The committed records from `offset` on. It is a promise only if a batch is compressed. A damaged batch ends the page
 * before it, and is a `Fault` once it comes first.
 */
export function decodePage(fetched: Source, offset: number): Page | Promise<Page> {
  const page = new PageBuilder(fetched, offset)
  try {
    for (let batch; (batch = page.nextBatch());) {
      if (codecOf(batch) !== 0) return finishCompressed(page, batch)
      page.add(batch, batch, At.records)
    }
  } catch (error) {
    page.stopAtDamage(error)
  }
  return page.finish()
}

async function finishCompressed(page: PageBuilder, first: Buffer): Promise<Page> {
  try {
    let size = 0
    for (let batch: Buffer | undefined = first; batch; batch = page.nextBatch()) {
      const body = await decompress(codecOf(batch), batch.subarray(At.records))
      page.add(batch, body, 0)
      size += body.length
      if (size > EXPANDED_PAGE_BYTES) break
    }
  } catch (error) {
    page.stopAtDamage(error)
  }
  return page.finish()
}

class PageBuilder {
  readonly #fetched: Source
  readonly #offset: number
  readonly #records: LogRecord[] = []
  /** Aborted transactions that have not begun yet, the earliest last. The broker lists them by their end. */
  readonly #upcoming: Fetched['aborted'][number][]
  #aborting: Set<bigint> | undefined
  #at = 0
  #next: number

  constructor(fetched: Source, offset: number) {
    this.#fetched = fetched
    this.#offset = this.#next = offset
    this.#upcoming = fetched.aborted.toSorted((a, b) => b.firstOffset - a.firstOffset)
  }

  /** The next whole batch with committed records. The position moves past all others on the way. */
  nextBatch(): Buffer | undefined {
    const { batches } = this.#fetched
    while (this.#at + At.leaderEpoch <= batches.length) {
      const end = this.#at + At.leaderEpoch + batches.readUInt32BE(this.#at + At.length)
      // The broker cuts the last batch off at the size asked for.
      if (end > batches.length) return undefined
      const batch = batches.subarray(this.#at, end)
      this.#at = end
      if (batch[At.magic] !== MAGIC) throw new Error(`its format is ${batch[At.magic]}, not ${MAGIC}`)
      if (crc32c(batch.subarray(At.attributes)) !== batch.readUInt32BE(At.crc)) throw new Error('its checksum is wrong')
      if (this.#holdsCommittedData(batch) && offsetAfter(batch) > this.#offset) return batch
      this.#next = Math.max(this.#next, offsetAfter(batch))
    }
    return undefined
  }

  #holdsCommittedData(batch: Buffer): boolean {
    const attributes = batch.readInt16BE(At.attributes)
    const isEmpty = batch.readInt32BE(At.recordCount) === 0
    const isControl = (attributes & Attribute.control) !== 0
    if ((attributes & Attribute.transactional) === 0) return !isControl && !isEmpty

    const after = offsetAfter(batch)
    while ((this.#upcoming.at(-1)?.firstOffset ?? Infinity) < after) {
      this.#aborting = (this.#aborting ?? new Set<bigint>()).add(this.#upcoming.pop()!.producerId)
    }
    if (isEmpty) return false
    if (!this.#aborting?.size) return !isControl
    const producerId = batch.readBigInt64BE(At.producerId)
    if (!isControl) return !this.#aborting.has(producerId)
    if (markerType(batch) === ABORT_MARKER) this.#aborting.delete(producerId)
    return false
  }

  /** Adds all of the batch's records, which begin at `at` in `body`, or none. */
  add(batch: Buffer, body: Buffer, at: number): void {
    const records = this.#records
    const before = records.length
    const baseOffset = readInt64(batch, At.baseOffset)
    const hasBrokerTime = (batch.readInt16BE(At.attributes) & Attribute.logAppendTime) !== 0
    const baseTime = readInt64(batch, hasBrokerTime ? At.maxTimestamp : At.firstTimestamp)
    const fields = new Decoder(body, at)
    try {
      for (let count = batch.readInt32BE(At.recordCount); count > 0; count--) {
        fields.varint() // The record's size.
        const timeDelta = fields.skip(1).varint()
        const offset = baseOffset + fields.varint()
        const key = fields.varBytes()
        const value = fields.varBytes()
        const headers = readHeaders(fields)
        const timestamp = hasBrokerTime ? baseTime : baseTime + timeDelta
        if (offset >= this.#offset) records.push({ offset, timestamp, key, value, headers })
      }
    } catch (error) {
      records.length = before
      throw error
    }
    this.#next = offsetAfter(batch)
  }

  stopAtDamage(error: unknown): void {
    if (this.#next > this.#offset) return
    const detail = `the batch at offset ${this.#offset} cannot be read: ${messageOf(error)}`
    throw new Fault(Code.CORRUPT_MESSAGE, detail, { cause: error })
  }

  finish(): Page {
    return { records: this.#records, next: this.#next, end: this.#fetched.lastStableOffset }
  }
}

function codecOf(batch: Buffer): number {
  return batch.readInt16BE(At.attributes) & Attribute.codec
}

/** From the header, since compaction may have removed the last record, or all of them. */
function offsetAfter(batch: Buffer): number {
  return readInt64(batch, At.baseOffset) + batch.readInt32BE(At.lastOffsetDelta) + 1
}

function markerType(batch: Buffer): number | undefined {
  const fields = new Decoder(batch, At.records)
  fields.varint() // The size.
  fields.skip(1).varint() // The time.
  fields.varint() // The offset.
  return fields.varBytes()?.readInt16BE(2)
}

function readHeaders(fields: Decoder): readonly Header[] {
  const count = fields.varint()
  if (count === 0) return NO_HEADERS
  return fields.repeat(count, () => ({ name: fields.varBytes()?.toString() ?? '', value: fields.varBytes() }))
}
