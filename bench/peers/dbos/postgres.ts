import { chownSync } from 'node:fs'
import path from 'node:path'
import type { Durability, Host, User } from '../../runtime.js'

const NOBODY = 65534

export async function startPostgres(host: Host, durability: Durability) {
  const user = userForPostgres(host.dataDir)
  const port = await host.freePort()
  const clusterDir = path.join(host.dataDir, 'postgres')
  const settings = {
    listen_addresses: '127.0.0.1',
    port,
    unix_socket_directories: '',
    max_connections: 200,
    synchronous_commit: durability === 'fsync' ? 'on' : 'off',
    // Everything fits in memory, and no checkpoint falls inside a measurement.
    shared_buffers: '2GB',
    wal_buffers: '64MB',
    max_wal_size: '16GB',
    checkpoint_timeout: '30min',
    random_page_cost: 1.1,
    jit: 'off',
  }
  await host.run('initdb', ['--username=bench', '--auth=trust', '--encoding=UTF8', '--locale=C', clusterDir], user)
  const args = Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`])
  // SIGQUIT stops it at once, like SIGKILL, but also ends its back ends and frees its shared memory.
  host.launchServer('postgres', ['-D', clusterDir, ...args], { ...user, stopSignal: 'SIGQUIT' })

  const urlOf = (database: string) => `postgresql://bench@127.0.0.1:${port}/${database}?sslmode=disable`
  await host.untilUp(() => host.run('pg_isready', ['--dbname', urlOf('postgres')]))
  return { url: urlOf('bench'), version: /\d+\.\d+/.exec(await host.run('postgres', ['--version']))?.[0] }
}

/** PostgreSQL refuses to run as root. */
function userForPostgres(dataDir: string): User {
  if (process.getuid?.() !== 0) return {}
  chownSync(dataDir, NOBODY, NOBODY)
  return { uid: NOBODY, gid: NOBODY }
}
