import { readFile } from 'node:fs/promises'
import { toOrder, type Order } from './shop.js'

export interface Line {
  readonly number: number
  readonly bytes: Buffer
  /** `undefined` for a line that the receiver will park. */
  readonly order: Order | undefined
  readonly problem?: string
}

/** The lines of a JSON Lines file that are not blank. They go to the topic as they are, good or bad. */
export async function readOrderFile(path: string): Promise<Line[]> {
  const texts = (await readFile(path, 'latin1')).split(/\r\n?|\n/)
  return texts.flatMap((text, index) => {
    const bytes = Buffer.from(text, 'latin1')
    return bytes.toString().trim() === '' ? [] : { number: index + 1, bytes, ...parse(bytes) }
  })
}

function parse(bytes: Buffer): Pick<Line, 'order' | 'problem'> {
  try {
    return { order: toOrder(JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes))) }
  } catch (error) {
    return { order: undefined, problem: (error as Error).message }
  }
}
