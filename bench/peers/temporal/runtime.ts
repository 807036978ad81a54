// Temporal's development server, on SQLite, which says little about a production cluster. The client and the worker
// share the driver's process and one connection, because an eager workflow start needs that.
import { Client, type WorkflowHandle } from '@temporalio/client'
import { DefaultLogger, NativeConnection, Runtime as TemporalRuntime } from '@temporalio/worker'
import type { Payload } from '../../payload.js'
import type { Host, Runtime } from '../../runtime.js'
import { versionOf } from '../packages.js'
import { knobs } from './knobs.js'
import { launchDevServer } from './server.js'
import { runWorker, TASK_QUEUE } from './worker.js'

export default {
  knobs,
  async start(setup) {
    const { host, tuning } = setup
    const server = await launchDevServer(setup)
    const connection = await connectTo(server.address, host)
    await runWorker(connection, tuning)
    const client = new Client({ connection })

    const startOptions = (workflowId: string, args: unknown[]) => ({
      workflowId,
      args,
      taskQueue: TASK_QUEUE,
      requestEagerStart: tuning.eager === 'on',
      workflowTaskTimeout: 60_000,
    })
    const executing = (name: string) => (payload: Payload, count?: number) =>
      client.workflow.execute(name, startOptions(payload.id, [payload, count, tuning.activities]))
    const executeActivity = (payload: Payload) =>
      client.activity.execute('step', {
        id: payload.id,
        args: [payload],
        taskQueue: TASK_QUEUE,
        startToCloseTimeout: '5 minutes',
      })
    const job = tuning.job === 'activity' ? executeActivity : executing('job')
    const jobResult = (id: string) =>
      tuning.job === 'activity' ? client.activity.getHandle(id).result() : client.workflow.getHandle(id).result()
    const counters = new Map<string, Promise<WorkflowHandle>>()

    return {
      version: `development server ${server.version} on SQLite, SDK ${versionOf('@temporalio/worker')}`,
      steps: executing('steps'),
      fanout: executing('fanout'),
      async actor(key, payload) {
        const counter = counters.get(key) ?? client.workflow.start('counter', startOptions(key, []))
        counters.set(key, counter)
        return (await counter).executeUpdate('add', { args: [payload] })
      },
      job,
      // Temporal has no bulk start. Each lane awaits its own job, which leaves nothing to drain.
      jobs: {
        defaultSize: 2000,
        defaultLanes: 64,
        batchSize: 1,
        enqueue: ([payload]) => job(payload!),
        drained: () => Promise.resolve(),
        results: (ids) => Promise.all(ids.map(jobResult)),
      },
    }
  },
} satisfies Runtime<typeof knobs>

async function connectTo(address: string, host: Host): Promise<NativeConnection> {
  TemporalRuntime.install({
    logger: new DefaultLogger('ERROR'),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
    shutdownSignals: [],
  })
  const connection = await host.untilUp(() => NativeConnection.connect({ address }))
  await host.untilUp(() => connection.workflowService.describeNamespace({ namespace: 'default' }))
  return connection
}
