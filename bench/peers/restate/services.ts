import * as restate from '@restatedev/restate-sdk'
import type { JobCounter } from '../../job-counter.js'
import { increment, joinBranches, type Payload, type StepsInput } from '../../payload.js'

export type Services = ReturnType<typeof defineServices>

const step = (ctx: restate.Context, payload: Payload) => ctx.run('step', () => increment(payload))

export function defineServices(options: { explicitCancellation: boolean }, jobsRun: JobCounter) {
  async function runJob(_ctx: restate.Context, payload: Payload) {
    jobsRun.add()
    return increment(payload)
  }

  return {
    steps: restate.workflow({
      name: 'steps',
      options,
      handlers: {
        async run(ctx: restate.WorkflowContext, { payload, count }: StepsInput) {
          for (let done = 0; done < count; done++) payload = await step(ctx, payload)
          return payload
        },
      },
    }),
    fanout: restate.workflow({
      name: 'fanout',
      options,
      handlers: {
        async run(ctx: restate.WorkflowContext, { payload, count }: StepsInput) {
          const branches = Array.from({ length: count }, () => step(ctx, payload))
          return joinBranches(payload, await restate.RestatePromise.all(branches))
        },
      },
    }),
    counter: restate.object({
      name: 'counter',
      options,
      handlers: {
        async add(ctx: restate.ObjectContext, _payload: Payload) {
          const value = ((await ctx.get<number>('value')) ?? 0) + 1
          ctx.set('value', value)
          return value
        },
      },
    }),
    jobs: restate.service({
      name: 'jobs',
      options,
      handlers: {
        run: runJob,
        async enqueue(ctx: restate.Context, batch: Payload[]) {
          const jobs = ctx.serviceSendClient<{ run: typeof runJob }>({ name: 'jobs' })
          for (const payload of batch) jobs.run(payload, restate.rpc.sendOpts({ idempotencyKey: payload.id }))
        },
      },
    }),
  }
}
