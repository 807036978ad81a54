import { fileURLToPath } from 'node:url'
import { Worker, type NativeConnection } from '@temporalio/worker'
import { increment } from '../../payload.js'
import type { Tuning } from '../../tuning.js'
import type { knobs } from './knobs.js'
import type { Activities } from './workflows.js'

export const TASK_QUEUE = 'bench'

export async function runWorker(connection: NativeConnection, { slots, pollers }: Tuning<typeof knobs>): Promise<void> {
  const worker = await Worker.create({
    connection,
    taskQueue: TASK_QUEUE,
    workflowsPath: fileURLToPath(new URL('workflows.js', import.meta.url)),
    activities: { step: async (payload) => increment(payload) } satisfies Activities,
    // No workflow is evicted and replayed.
    maxCachedWorkflows: 5000,
    stickyQueueScheduleToStartTimeout: '1 minute',
    maxConcurrentWorkflowTaskExecutions: slots,
    maxConcurrentActivityTaskExecutions: slots,
    maxConcurrentLocalActivityExecutions: slots,
    maxEagerActivityReservationsPerWorkflowTask: slots,
    maxConcurrentWorkflowTaskPolls: pollers,
    maxConcurrentActivityTaskPolls: pollers,
  })
  // If this rejects, nothing handles it, and that fails the measurement.
  void worker.run()
}
