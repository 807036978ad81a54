// Temporal bundles this file for its sandbox.
import { condition, defineUpdate, proxyActivities, proxyLocalActivities, setHandler } from '@temporalio/workflow'
import { increment, joinBranches, type Payload } from '../../payload.js'

export interface Activities {
  step: (payload: Payload) => Promise<Payload>
}

const stepOfKind = {
  regular: proxyActivities<Activities>({ startToCloseTimeout: '5 minutes' }).step,
  local: proxyLocalActivities<Activities>({ startToCloseTimeout: '5 minutes' }).step,
}

type ActivityKind = keyof typeof stepOfKind

export async function steps(payload: Payload, count: number, kind: ActivityKind): Promise<Payload> {
  for (let done = 0; done < count; done++) payload = await stepOfKind[kind](payload)
  return payload
}

export async function fanout(payload: Payload, count: number, kind: ActivityKind): Promise<Payload> {
  return joinBranches(payload, await Promise.all(Array.from({ length: count }, () => stepOfKind[kind](payload))))
}

export async function job(payload: Payload): Promise<Payload> {
  return increment(payload)
}

export async function counter(): Promise<void> {
  let value = 0
  setHandler(defineUpdate<number>('add'), () => ++value)
  await condition(() => false)
}
