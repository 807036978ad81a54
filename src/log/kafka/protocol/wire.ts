const TWO_TO_32 = 2 ** 32

/** One request and the way to read its reply. `read` throws a `Fault` for an error that concerns the whole call. */
export interface Call<Reply> {
  readonly apiKey: number
  readonly version: number
  /** About how many bytes `write` needs, where that is more than a few hundred. */
  readonly sizeHint?: number
  write(out: Encoder): void
  read(reply: Decoder): Reply
}

export function writeInt64(buffer: Buffer, value: number, at: number): void {
  buffer.writeInt32BE(Math.floor(value / TWO_TO_32), at)
  buffer.writeUInt32BE(value >>> 0, at + 4)
}

export function readInt64(buffer: Buffer, at: number): number {
  return buffer.readInt32BE(at) * TWO_TO_32 + buffer.readUInt32BE(at + 4)
}

/** Writes Kafka's primitive types into one growing buffer. */
export class Encoder {
  #buffer: Buffer
  #length = 0

  constructor(capacity = 128) {
    this.#buffer = Buffer.allocUnsafe(capacity)
  }

  int8(value: number): this {
    const at = this.#claim(1)
    this.#buffer[at] = value
    return this
  }

  int16(value: number): this {
    const at = this.#claim(2)
    this.#buffer.writeInt16BE(value, at)
    return this
  }

  int32(value: number): this {
    const at = this.#claim(4)
    this.#buffer.writeInt32BE(value, at)
    return this
  }

  int64(value: number): this {
    const at = this.#claim(8)
    writeInt64(this.#buffer, value, at)
    return this
  }

  bigInt64(value: bigint): this {
    const at = this.#claim(8)
    this.#buffer.writeBigInt64BE(value, at)
    return this
  }

  string(text: string | null): this {
    if (text === null) return this.int16(-1)
    const size = Buffer.byteLength(text)
    const at = this.int16(size).#claim(size)
    this.#buffer.write(text, at)
    return this
  }

  compactString(text: string | null): this {
    if (text === null) return this.uvarint(0)
    const bytes = Buffer.from(text)
    return this.uvarint(bytes.length + 1).raw(bytes)
  }

  bytes(bytes: Uint8Array): this {
    return this.int32(bytes.length).raw(bytes)
  }

  raw(bytes: Uint8Array): this {
    const at = this.#claim(bytes.length)
    this.#buffer.set(bytes, at)
    return this
  }

  uvarint(value: number): this {
    for (; value > 0x7f; value >>>= 7) this.int8((value & 0x7f) | 0x80)
    return this.int8(value)
  }

  noTags(): this {
    return this.int8(0)
  }

  array<Item>(items: readonly Item[], write: (item: Item) => void): this {
    this.int32(items.length)
    for (const item of items) write(item)
    return this
  }

  finish(): Buffer {
    return this.#buffer.subarray(0, this.#length)
  }

  /** May replace the buffer, so call it before reading `#buffer`. */
  #claim(size: number): number {
    const at = this.#length
    this.#length += size
    if (this.#length > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(this.#length * 2)
      this.#buffer.copy(larger, 0, 0, at)
      this.#buffer = larger
    }
    return at
  }
}

/** Reads Kafka's primitive types, and throws a `RangeError` past the end. */
export class Decoder {
  readonly #buffer: Buffer
  #at: number

  constructor(buffer: Buffer, at = 0) {
    this.#buffer = buffer
    this.#at = at
  }

  skip(size: number): this {
    this.#take(size)
    return this
  }

  skipThrottleTime(): this {
    return this.skip(4)
  }

  skipTags(): this {
    for (let count = this.uvarint(); count > 0; count--) {
      this.uvarint()
      this.skip(this.uvarint())
    }
    return this
  }

  int16(): number {
    return this.#buffer.readInt16BE(this.#take(2))
  }

  int32(): number {
    return this.#buffer.readInt32BE(this.#take(4))
  }

  int64(): number {
    return readInt64(this.#buffer, this.#take(8))
  }

  bigInt64(): bigint {
    return this.#buffer.readBigInt64BE(this.#take(8))
  }

  uvarint(): number {
    let value = 0
    for (let scale = 1; ; scale *= 128) {
      const byte = this.#buffer[this.#take(1)]!
      value += (byte & 0x7f) * scale
      if (byte < 0x80) return value
    }
  }

  /** A zigzag number, as records use. */
  varint(): number {
    const zigzag = this.uvarint()
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2
  }

  /** Null reads as empty, here and in `compactString`, `bytes` and the arrays. */
  string(): string {
    return this.#text(this.int16())
  }

  compactString(): string {
    return this.#text(this.uvarint() - 1)
  }

  bytes(): Buffer {
    return this.raw(Math.max(0, this.int32()))
  }

  varBytes(): Buffer | null {
    const size = this.varint()
    return size < 0 ? null : this.raw(size)
  }

  raw(size: number): Buffer {
    return this.#buffer.subarray(this.#take(size), this.#at)
  }

  rest(): Buffer {
    return this.raw(this.#buffer.length - this.#at)
  }

  array<Item>(read: () => Item): Item[] {
    return this.repeat(this.int32(), read)
  }

  compactArray<Item>(read: () => Item): Item[] {
    return this.repeat(this.uvarint() - 1, read)
  }

  repeat<Item>(count: number, read: () => Item): Item[] {
    const items: Item[] = []
    while (items.length < count) items.push(read())
    return items
  }

  /** Reads the usual list of topics, each with a list of partitions, as one flat list. */
  partitions<Item>(read: (topic: string, partition: number) => Item): Item[] {
    const items: Item[] = []
    for (let topics = this.int32(); topics > 0; topics--) {
      const topic = this.string()
      for (let partitions = this.int32(); partitions > 0; partitions--) items.push(read(topic, this.int32()))
    }
    return items
  }

  #text(size: number): string {
    return size <= 0 ? '' : this.#buffer.toString('utf8', this.#take(size), this.#at)
  }

  #take(size: number): number {
    const at = this.#at
    if (!(at + size <= this.#buffer.length)) throw new RangeError('the data ends too early')
    this.#at = at + size
    return at
  }
}
