import { activity, workflow, type WorkflowContext } from 'odradek'
import { JobCounter } from '../job-counter.js'
import { increment, joinBranches, type Payload, type StepsInput } from '../payload.js'

export const jobsRun = new JobCounter()

export const job = activity({
  name: 'job',
  run(_ctx, payload: Payload) {
    jobsRun.add()
    return increment(payload)
  },
})

export const incrementActivity = activity({ name: 'increment', run: (_ctx, payload: Payload) => increment(payload) })

/** A `step` is a closure, like Restate's `ctx.run` and DBOS's `runStep`. A `call` is an activity, like Temporal's. */
export type StepKind = 'step' | 'call'

export function defineWorkflows(kind: StepKind) {
  const step = (ctx: WorkflowContext, payload: Payload): Promise<Payload> =>
    kind === 'step' ? ctx.step('increment', () => increment(payload)) : ctx.call(incrementActivity, payload)

  return {
    steps: workflow({
      name: 'steps',
      async run(ctx, { payload, count }: StepsInput) {
        for (let done = 0; done < count; done++) payload = await step(ctx, payload)
        return payload
      },
    }),
    fanout: workflow({
      name: 'fanout',
      async run(ctx, { payload, count }: StepsInput) {
        return joinBranches(payload, await Promise.all(Array.from({ length: count }, () => step(ctx, payload))))
      },
    }),
  }
}
