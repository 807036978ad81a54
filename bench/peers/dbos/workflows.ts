import { DBOS } from '@dbos-inc/dbos-sdk'
import { JobCounter } from '../../job-counter.js'
import { increment, joinBranches, type Payload } from '../../payload.js'

const step = (payload: Payload) => DBOS.runStep(async () => increment(payload), { name: 'step' })

export const steps = DBOS.registerWorkflow(
  async (payload: Payload, count: number) => {
    for (let done = 0; done < count; done++) payload = await step(payload)
    return payload
  },
  { name: 'steps' },
)

export const fanout = DBOS.registerWorkflow(
  async (payload: Payload, count: number) =>
    joinBranches(payload, await Promise.all(Array.from({ length: count }, () => step(payload)))),
  { name: 'fanout' },
)

export const jobsRun = new JobCounter()

export const job = DBOS.registerWorkflow(
  async (payload: Payload) => {
    jobsRun.add()
    return increment(payload)
  },
  { name: 'job' },
)
