import path from 'node:path'
import type { Setup } from '../../runtime.js'
import type { knobs } from './knobs.js'

const RATE_LIMITS = [
  'frontend.rps',
  'frontend.namespaceRPS',
  'frontend.namespaceCount',
  'frontend.persistenceMaxQPS',
  'history.rps',
  'history.persistenceMaxQPS',
  'matching.rps',
  'matching.persistenceMaxQPS',
]

export async function launchDevServer({ host, durability, tuning }: Setup<typeof knobs>) {
  const port = await host.freePort()
  const dynamicConfig = {
    ...Object.fromEntries(RATE_LIMITS.map((limit) => [limit, 1_000_000])),
    'frontend.enableServerVersionCheck': false,
    'history.transferProcessorMaxPollRPS': tuning.transferPollRps,
    'matching.numTaskqueueReadPartitions': 1,
    'matching.numTaskqueueWritePartitions': 1,
    'system.enableActivityEagerExecution': tuning.eager === 'on',
    'system.enableEagerWorkflowStart': tuning.eager === 'on',
    // Standalone activities need both.
    'activity.enableStandalone': true,
    'history.enableChasm': true,
  }
  const pragmas = { journal_mode: 'WAL', synchronous: durability === 'fsync' ? 'FULL' : 'OFF', cache_size: -262_144 }
  const args = [
    'server',
    'start-dev',
    '--headless',
    '--ip=127.0.0.1',
    `--port=${port}`,
    '--log-level=error',
    `--db-filename=${path.join(host.dataDir, 'temporal.db')}`,
    ...repeatedFlag('--sqlite-pragma', pragmas),
    ...repeatedFlag('--dynamic-config-value', dynamicConfig),
  ]
  host.launchServer('temporal', args, { env: { GOGC: '400', TEMPORAL_VERSION_CHECK_DISABLED: '1' } })
  return {
    address: `127.0.0.1:${port}`,
    version: /Server ([\d.]+)/.exec(await host.run('temporal', ['--version']))?.[1],
  }
}

function repeatedFlag(flag: string, settings: Record<string, string | number | boolean>): string[] {
  return Object.entries(settings).flatMap(([name, value]) => [flag, `${name}=${value}`])
}
