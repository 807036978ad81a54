// DBOS on PostgreSQL. It is a library, so its workflows run inside the driver, which is its best case.
import { setTimeout as sleep } from 'node:timers/promises'
import { DBOS } from '@dbos-inc/dbos-sdk'
import { enqueueWorkflows, prepareEnqueuedWorkflow } from '@dbos-inc/dbos-sdk/eventreceiver'
import type { Payload } from '../../payload.js'
import type { JobQueue, Runtime } from '../../runtime.js'
import type { Tuning } from '../../tuning.js'
import { versionOf } from '../packages.js'
import { startPostgres } from './postgres.js'
import { fanout, job, jobsRun, steps } from './workflows.js'

const knobs = {
  /** Database connections. */
  pool: 24,
  /** `bulk` is the batch call made for event receivers; `single` is `DBOS.startWorkflow`. */
  enqueue: ['bulk', 'single'],
  batch: 500,
  /** The queue's `workerConcurrency`. */
  slots: 1000,
  pollMs: 10,
  /** Gathers planner statistics after the warm-up, as a database in use would have. */
  analyze: ['on', 'off'],
} as const

const QUEUE = 'bench'

export default {
  knobs,
  async start({ host, workload, durability, tuning }) {
    const postgres = await startPostgres(host, durability)
    DBOS.setConfig({
      name: 'bench',
      systemDatabaseUrl: postgres.url,
      systemDatabasePoolSize: tuning.pool,
      logLevel: 'error',
      enableOTLP: false,
      tracingEnabled: false,
    })
    await DBOS.launch()
    // A queue is polled, which the other workloads are spared.
    if (workload === 'jobs') {
      await DBOS.registerQueue(QUEUE, { workerConcurrency: tuning.slots, minPollingIntervalMs: tuning.pollMs })
    }

    return {
      version: `dbos-sdk ${versionOf('@dbos-inc/dbos-sdk')}, PostgreSQL ${postgres.version}`,
      async afterWarmUp() {
        if (tuning.analyze === 'on') await host.run('psql', ['--no-psqlrc', '--command=VACUUM ANALYZE', postgres.url])
      },
      steps: executing(steps),
      fanout: executing(fanout),
      jobs: { defaultSize: 30_000, ...enqueuing(tuning), drained, results },
    }
  },
} satisfies Runtime<typeof knobs>

const executing = (workflow: typeof steps) => async (payload: Payload, count: number) => {
  const handle = await DBOS.startWorkflow(workflow, { workflowID: payload.id })(payload, count)
  return handle.getResult()
}

function enqueuing(tuning: Tuning<typeof knobs>): Pick<JobQueue, 'defaultLanes' | 'batchSize' | 'enqueue'> {
  const target = (payload: Payload) => ({ queueName: QUEUE, workflowID: payload.id })
  if (tuning.enqueue === 'single') {
    return {
      defaultLanes: 64,
      batchSize: 1,
      enqueue: ([payload]) => DBOS.startWorkflow(job, target(payload!))(payload!),
    }
  }
  const prepare = (payload: Payload) => prepareEnqueuedWorkflow(job, [payload], target(payload))
  return {
    defaultLanes: 1,
    batchSize: tuning.batch,
    enqueue: async (batch) => enqueueWorkflows(await Promise.all(batch.map(prepare))),
  }
}

async function drained(total: number): Promise<void> {
  await jobsRun.reach(total)
  const findUnfinished = () =>
    DBOS.listWorkflows({ status: ['ENQUEUED', 'PENDING'], limit: 1, loadInput: false, loadOutput: false })
  while ((await findUnfinished()).length > 0) await sleep(10)
}

async function results(ids: readonly string[]): Promise<unknown[]> {
  const rows = await DBOS.listWorkflows({ workflowIDs: [...ids], loadInput: false, loadOutput: true })
  const outputById = new Map(rows.map((row) => [row.workflowID, row.output]))
  return ids.map((id) => outputById.get(id))
}
