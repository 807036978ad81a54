import type { Socket } from 'node:net'
import { asFault, closedFault, Code, Fault, messageOf } from '../protocol/faults.js'
import type { Address } from '../protocol/metadata.js'
import { Decoder, Encoder, type Call } from '../protocol/wire.js'
import { formatAddress } from './addresses.js'
import type { Dialer } from './dial.js'

const TICK_MS = 500
const SIZE_BYTES = 4
const REPLY_BYTES_MAX = 256 * 1024 * 1024

interface Pending {
  readonly call: Call<unknown>
  readonly correlationId: number
  readonly frame: Buffer
  readonly timeoutMs: number
  readonly done: (reply: never) => void
}

/** One socket to a broker, opened on demand and replaced after any trouble. Replies come in the order of the calls. */
export class Connection {
  readonly #dialer: Dialer
  readonly #address: Address
  readonly #clientId: Buffer
  #pending: Pending[] = []
  #correlationId = 0
  #closed = false

  #hangUp: (() => void) | undefined
  #socket: Socket | undefined
  #renewAt = Infinity

  /** The start of a reply whose size is not known yet, or one of known size with `#filled` bytes so far. */
  #stub: Buffer | undefined
  #partial: Buffer | undefined
  #filled = 0

  #ticker: NodeJS.Timeout | undefined
  #silentMs = 0

  constructor(dialer: Dialer, address: Address) {
    this.#dialer = dialer
    this.#address = address
    this.#clientId = new Encoder().string(dialer.clientId).finish()
  }

  get busy(): boolean {
    return this.#pending.length > 0
  }

  /** Calls `done` once, and never before returning. `waitMs` is how long the broker may hold the call by design. */
  send<Reply>(call: Call<Reply>, waitMs: number, done: (reply: Reply | Fault) => void): void {
    const correlationId = (this.#correlationId = (this.#correlationId + 1) & 0x7fffffff)
    let frame: Buffer
    try {
      if (this.#closed) throw closedFault()
      frame = this.#frame(call, correlationId)
    } catch (error) {
      return process.nextTick(done, asFault(error))
    }
    if (!this.busy) {
      this.#silentMs = 0
      if (this.#renewAt !== Infinity && performance.now() > this.#renewAt) this.#disconnect()
    }
    this.#pending.push({ call, correlationId, frame, timeoutMs: waitMs + this.#dialer.requestTimeoutMs, done })
    if (this.#socket) this.#write(this.#socket, frame)
    else this.#hangUp ??= this.#dial()
  }

  ask<Reply>(call: Call<Reply>, waitMs = 0): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.send(call, waitMs, (reply) => (reply instanceof Fault ? reject(reply) : resolve(reply)))
    })
  }

  /** Fails the calls in flight. The next call opens a new socket. */
  reset(reason: string): void {
    this.#fail(new Fault(Code.NO_REPLY, `${formatAddress(this.#address)}: ${reason}`))
  }

  close(): void {
    this.#closed = true
    this.#fail(closedFault())
  }

  #frame(call: Call<unknown>, correlationId: number): Buffer {
    const out = new Encoder((call.sizeHint ?? 0) + this.#clientId.length + 160)
    call.write(out.int32(0).int16(call.apiKey).int16(call.version).int32(correlationId).raw(this.#clientId))
    const frame = out.finish()
    frame.writeInt32BE(frame.length - SIZE_BYTES)
    return frame
  }

  #dial(): () => void {
    return this.#dialer.dial(this.#address, {
      onReady: (socket, renewAt) => {
        this.#socket = socket
        this.#renewAt = renewAt
        for (const { frame } of this.#pending) this.#write(socket, frame)
      },
      onData: (chunk) => this.#receive(chunk),
      onFailure: (fault) => this.#fail(this.#socket ? new Fault(Code.NO_REPLY, fault.message) : fault),
    })
  }

  #write(socket: Socket, frame: Buffer): void {
    socket.write(frame)
    this.#ticker ??= setInterval(() => this.#tick(), TICK_MS)
  }

  // Counting ticks needs no timer for each call, and takes a stall of this thread for one tick, not for a timeout.
  #tick(): void {
    const oldest = this.#pending[0]
    if (!oldest) return this.#stopTicking()
    if (this.#silentMs >= oldest.timeoutMs) return this.reset(`no reply within ${oldest.timeoutMs} ms`)
    this.#silentMs += TICK_MS
  }

  #stopTicking(): void {
    clearInterval(this.#ticker)
    this.#ticker = undefined
  }

  #receive(chunk: Buffer): void {
    const socket = this.#socket
    this.#silentMs = 0
    if (this.#stub) chunk = Buffer.concat([this.#stub, chunk])
    this.#stub = undefined
    for (let at = 0; at < chunk.length && this.#socket === socket;) {
      if (this.#partial) {
        const reply = this.#partial
        const copied = chunk.copy(reply, this.#filled, at)
        at += copied
        this.#filled += copied
        if (this.#filled < reply.length) return
        this.#partial = undefined
        this.#settle(reply)
      } else if (chunk.length - at < SIZE_BYTES) {
        this.#stub = chunk.subarray(at)
        return
      } else {
        const size = chunk.readInt32BE(at)
        if (size < 4 || size > REPLY_BYTES_MAX) return this.reset(`a reply claims to be ${size} bytes long`)
        at += SIZE_BYTES
        if (at + size <= chunk.length) {
          this.#settle(chunk.subarray(at, (at += size)))
        } else {
          this.#partial = Buffer.allocUnsafe(size)
          this.#filled = 0
        }
      }
    }
  }

  #settle(bytes: Buffer): void {
    const oldest = this.#pending[0]
    if (oldest?.correlationId !== bytes.readInt32BE(0)) return this.reset('a reply came that was not asked for')
    let reply: unknown
    try {
      reply = oldest.call.read(new Decoder(bytes, 4))
    } catch (error) {
      if (!(error instanceof Fault)) return this.reset(`a reply could not be read: ${messageOf(error)}`)
      reply = error
    }
    this.#pending.shift()
    oldest.done(reply as never)
  }

  #fail(fault: Fault): void {
    const failed = this.#pending
    this.#pending = []
    this.#disconnect()
    for (const { done } of failed) done(fault as never)
  }

  #disconnect(): void {
    this.#hangUp?.()
    this.#hangUp = this.#socket = this.#stub = this.#partial = undefined
    this.#renewAt = Infinity
    this.#stopTicking()
  }
}
