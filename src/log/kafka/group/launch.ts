import { MessageChannel, Worker } from 'node:worker_threads'
import type { KafkaConfig } from 'kafkajs'
import { startKeeper } from './keeper.js'
import type { Port } from './link.js'
import type { KeeperSettings } from './sides.js'

/** A silent coordinator has to be given up well within the session's timeout. */
const REQUEST_TIMEOUT_MS = 4000

export interface RunningKeeper {
  readonly port: Port
  stop(): Promise<unknown>
}

type Basics = Omit<KeeperSettings, 'config' | 'relayedMechanism'>

/** A socket cannot move between threads, so one that only the main thread can make keeps the keeper there. */
export function canUseThread({ socketFactory, ssl }: KafkaConfig): boolean {
  return !socketFactory && !(typeof ssl === 'object' && ssl.secureContext) && canClone(ssl)
}

export function launchOnThread(config: KafkaConfig, basics: Basics, onCrash: (error: unknown) => void): RunningKeeper {
  const { ssl, sasl } = config
  const isRelayed = !canClone(sasl)
  const workerData: KeeperSettings = {
    ...basics,
    config: { ...plainSettings(config), ssl, sasl: isRelayed ? undefined : sasl },
    relayedMechanism: isRelayed ? sasl?.mechanism : undefined,
  }
  const worker = new Worker(new URL('./keeper-thread.js', import.meta.url), {
    name: 'odradek groups',
    workerData,
    // The host's loaders and inspector flags are not meant for this thread.
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 2 },
  })
  const onExit = (code: number) => onCrash(new Error(`The thread ended with code ${code}.`))
  worker.on('exit', onExit).on('error', (error) => worker.off('exit', onExit) && onCrash(error))
  return { port: worker, stop: () => worker.off('exit', onExit).terminate() }
}

export function launchHere(config: KafkaConfig, basics: Basics): RunningKeeper {
  const { port1, port2 } = new MessageChannel()
  const stop = startKeeper(port2, {
    ...basics,
    config: { ...config, ...plainSettings(config) },
    relayedMechanism: undefined,
  })
  return {
    port: port1,
    async stop() {
      stop()
      port1.close()
    },
  }
}

function plainSettings({ clientId, connectionTimeout, authenticationTimeout }: KafkaConfig) {
  return { clientId, connectionTimeout, authenticationTimeout, requestTimeout: REQUEST_TIMEOUT_MS }
}

function canClone(value: unknown): boolean {
  try {
    structuredClone(value)
    return true
  } catch {
    return false
  }
}
