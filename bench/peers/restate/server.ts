import { writeFileSync } from 'node:fs'
import path from 'node:path'
import type { Setup } from '../../runtime.js'
import { installedFile } from '../packages.js'
import type { knobs } from './knobs.js'

type Table = Record<string, string | number | boolean>

export async function launchServer({ host, durability, tuning }: Setup<typeof knobs>) {
  const [nodePort, ingressPort, adminPort] = [await host.freePort(), await host.freePort(), await host.freePort()]
  const top = {
    'node-name': 'bench',
    'base-dir': host.dataDir,
    'listen-mode': 'tcp',
    'bind-ip': '127.0.0.1',
    'bind-address': `127.0.0.1:${nodePort}`,
    'advertised-host': '127.0.0.1',
    'advertised-address': `http://127.0.0.1:${nodePort}`,
    'default-num-partitions': tuning.partitions,
    'default-thread-pool-size': tuning.threads,
    'default-journal-retention': tuning.journalRetention,
    'disable-telemetry': true,
    'disable-prometheus': true,
    'log-filter': 'error',
    'rocksdb-perf-level': 'disable',
  }
  const logStore = {
    'rocksdb-disable-wal-fsync': durability === 'os',
    'rocksdb-disable-wal-compression': true,
    'rocksdb-disable-statistics': true,
  }
  const tables = {
    ingress: { 'bind-address': `127.0.0.1:${ingressPort}` },
    admin: { 'bind-address': `127.0.0.1:${adminPort}`, 'disable-web-ui': true },
    worker: { 'max-command-batch-size': tuning.commandBatch },
    'worker.invoker': { 'concurrent-invocations-limit': 1024 },
    'worker.storage': { 'rocksdb-disable-statistics': true },
    bifrost: { 'default-provider': tuning.provider },
    'bifrost.local': logStore,
    'log-server': logStore,
  }
  const configFile = path.join(host.dataDir, 'restate.toml')
  writeFileSync(configFile, toToml(top, tables))

  const binary = installedFile(`@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`)
  host.launchServer(binary, ['--no-logo', '--config-file', configFile], {
    // Its AWS client would otherwise look for a region on the network.
    env: { RESTATE_DISABLE_TELEMETRY: 'true', AWS_EC2_METADATA_DISABLED: 'true', AWS_REGION: 'us-east-1' },
  })
  return { ingressPort, adminPort }
}

export async function registerEndpoint(adminPort: number, endpointPort: number): Promise<void> {
  const response = await fetch(`http://127.0.0.1:${adminPort}/deployments`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ uri: `http://127.0.0.1:${endpointPort}` }),
  })
  if (!response.ok) throw new Error(`Restate refused the endpoint: ${await response.text()}`)
}

function toToml(top: Table, tables: Record<string, Table>): string {
  const lines = (table: Table) => Object.entries(table).map(([key, value]) => `${key} = ${JSON.stringify(value)}`)
  const sections = Object.entries(tables).flatMap(([name, table]) => [`[${name}]`, ...lines(table)])
  return [...lines(top), ...sections].join('\n')
}
