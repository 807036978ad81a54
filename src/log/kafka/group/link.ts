import type { MessagePort, Worker } from 'node:worker_threads'
import { LogError, type LogErrorKind } from '../../log.js'
import { messageOf } from '../protocol/faults.js'

export type Port = MessagePort | Worker

/** A `LogError` loses its class and its fields on the way to another thread. */
export interface FlatError {
  readonly message: string
  readonly kind?: LogErrorKind
  readonly topic?: string
}

export function flatten(error: unknown): FlatError {
  const message = messageOf(error)
  return error instanceof LogError ? { message, kind: error.kind, topic: error.topic } : { message }
}

export function inflate({ message, kind, topic }: FlatError): Error {
  return kind ? new LogError(kind, message, { topic }) : new Error(message)
}

/** A `Buffer` arrives from another thread as a plain `Uint8Array`. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
}

type Methods<Side> = { [Name in keyof Side]: (...args: never[]) => unknown }
type Message =
  | { ticket: number | undefined; method: string; args: unknown[] }
  | { ticket: number; method?: undefined; result?: unknown; error?: FlatError }

/** Calls between two threads, in both directions. They begin in the order made. */
export class Link<Remote extends Methods<Remote>> {
  readonly #port: Port
  readonly #waiting = new Map<number, { resolve(result: never): void; reject(error: unknown): void }>()
  #tickets = 0
  #broken: Error | undefined

  constructor(port: Port, local: object) {
    this.#port = port
    port.on('message', (message: Message) => void this.#receive(message, local))
  }

  call<Name extends keyof Remote>(
    method: Name,
    ...args: Parameters<Remote[Name]>
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.#broken) throw this.#broken
      const ticket = this.#tickets++
      this.#port.postMessage({ ticket, method, args })
      this.#waiting.set(ticket, { resolve, reject })
    })
  }

  /** Like `call`, with no reply. */
  tell<Name extends keyof Remote>(method: Name, ...args: Parameters<Remote[Name]>): void {
    if (!this.#broken) this.#port.postMessage({ ticket: undefined, method, args })
  }

  break(error: Error): void {
    this.#broken = error
    for (const waiter of this.#waiting.values()) waiter.reject(error)
    this.#waiting.clear()
  }

  async #receive(message: Message, local: object): Promise<void> {
    if (this.#broken) return
    if (message.method === undefined) {
      const waiter = this.#waiting.get(message.ticket)
      this.#waiting.delete(message.ticket)
      return message.error ? waiter?.reject(inflate(message.error)) : waiter?.resolve(message.result as never)
    }
    const { ticket, method, args } = message
    try {
      const result = await (local as Record<string, (...args: unknown[]) => unknown>)[method]!(...args)
      if (ticket !== undefined) this.#port.postMessage({ ticket, result })
    } catch (error) {
      if (ticket !== undefined) this.#port.postMessage({ ticket, error: flatten(error) })
    }
  }
}
