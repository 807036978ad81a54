import { Redis } from 'ioredis'
import type { Durability, Host } from '../../runtime.js'

export async function startRedis(host: Host, durability: Durability) {
  const address = { host: '127.0.0.1', port: await host.freePort() }
  const settings = {
    bind: address.host,
    port: address.port,
    dir: host.dataDir,
    loglevel: 'warning',
    'latency-tracking': 'no',
    'maxmemory-policy': 'noeviction',
    // The append-only file alone, with no snapshot or rewrite to disturb a measurement.
    appendonly: 'yes',
    appendfsync: durability === 'fsync' ? 'always' : 'everysec',
    save: '',
    'auto-aof-rewrite-percentage': 0,
  }
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, `${value}`])
  host.launchServer('redis-server', args)
  await host.untilUp(async () => {
    const probe = new Redis({ ...address, lazyConnect: true, retryStrategy: () => null })
    probe.on('error', () => {}) // `connect` rejects as well.
    await probe.connect()
    await probe.quit()
  })
  return { address, version: /v=(\S+)/.exec(await host.run('redis-server', ['--version']))?.[1] }
}
