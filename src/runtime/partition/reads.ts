import type { Read, ReplyBody } from '../../core/commands.js'
import { describe } from '../../core/describe.js'
import { failure, sizeOfEvent } from '../../core/events.js'
import { pagesOf } from '../../core/pages.js'
import { Run } from '../../core/run.js'
import type { Recipient } from '../queue/reply-writer.js'
import type { Partition } from './partition.js'

// A client that still waits asks again far more often than this.
const WAITER_SILENCE_MS = 3 * 60_000
const HISTORY_PAGE_BYTES = 500_000

interface Waiter {
  readonly to: Recipient
  readonly position: number
  readonly runId: string
  askedAt: number
}

/** Answers questions about runs. Those who wait for a result are known only in memory. */
export class Reads {
  readonly #partition: Partition
  readonly #waiters = new Map<string, Waiter[]>()

  constructor(partition: Partition) {
    this.#partition = partition
  }

  answer(to: Recipient, position: number, id: string, read: Read): void {
    const partition = this.#partition
    const resident = partition.residents.find(id)
    const run =
      read.runId === null
        ? resident?.run
        : resident?.journals.find((each): each is Run => each instanceof Run && each.started.runId === read.runId)
    if (run && !run.closed && read.what === 'result') return this.waitForResult(to, position, id, run.started.runId)
    const entry = run ? undefined : partition.closed.find(id, read.runId)
    if (!entry) return partition.reply(to, position, this.#bodyFor(id, run, read))
    partition.closed.read(id, entry).then(
      (archived) => partition.guard(() => partition.reply(to, position, this.#bodyFor(id, archived, read))),
      (error: unknown) =>
        partition.logger.warn({ id, err: error }, 'A closed run could not be read; the client will ask again'),
    )
  }

  waitForResult(to: Recipient, position: number, id: string, runId: string): void {
    const waiters = this.#waiters.get(id)
    const askedAt = Date.now()
    const known = waiters?.find((waiter) => waiter.position === position && waiter.to.sender === to.sender)
    if (known) known.askedAt = askedAt
    else if (waiters) waiters.push({ to, position, runId, askedAt })
    else this.#waiters.set(id, [{ to, position, runId, askedAt }])
  }

  onClosed(id: string, run: Run): void {
    const waiters = this.#waiters.get(id)
    if (!waiters) return
    const { runId } = run.started
    for (const waiter of waiters)
      if (waiter.runId === runId) this.#partition.reply(waiter.to, waiter.position, resultOf(run))
    this.#keep(
      id,
      waiters.filter((waiter) => waiter.runId !== runId),
    )
  }

  forgetSilentWaiters(): void {
    const oldest = Date.now() - WAITER_SILENCE_MS
    for (const [id, waiters] of this.#waiters)
      this.#keep(
        id,
        waiters.filter(({ askedAt }) => askedAt > oldest),
      )
  }

  #keep(id: string, waiters: Waiter[]): void {
    if (waiters.length > 0) this.#waiters.set(id, waiters)
    else this.#waiters.delete(id)
  }

  #bodyFor(id: string, run: Run | undefined, { what, fromSeq }: Read): ReplyBody {
    const { registry, queue } = this.#partition.host
    if (!run) {
      const message = `No run has the id "${id}" in queue ${queue.name}. It was never started there, or its retention has ended.`
      return { type: 'result', result: null, failure: failure('NotFoundError', message) }
    }
    if (what === 'result') return resultOf(run)
    if (what === 'description') return describe(run, registry)
    const [list = []] = pagesOf(run.events.slice(fromSeq - 1), sizeOfEvent, HISTORY_PAGE_BYTES)
    return {
      type: 'historyPage',
      runId: run.started.runId,
      eventCount: run.events.length,
      events: { firstSeq: fromSeq, list },
    }
  }
}

const resultOf = ({ closed }: Run): ReplyBody => ({ type: 'result', result: closed!.result, failure: closed!.failure })
