import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import net from 'node:net'

export const LOOPBACK = '127.0.0.1'

// Below the range that the kernel gives to outgoing connections, which could take a port while its server is down.
const FIRST_PORT = 15_000
const LAST_PORT = 32_000

const handedOut = new Set<number>()

/** A loopback port that nothing listens on, and that this process has not been given before. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(FIRST_PORT, LAST_PORT)
    if (handedOut.has(port)) continue
    handedOut.add(port)
    if (await canListenOn(port)) return port
  }
}

async function canListenOn(port: number): Promise<boolean> {
  const server = net.createServer().listen(port, LOOPBACK)
  try {
    await once(server, 'listening')
  } catch (error) {
    if (error instanceof Error && 'code' in error && error.code === 'EADDRINUSE') return false
    throw error
  }
  await once(server.close(), 'close')
  return true
}
