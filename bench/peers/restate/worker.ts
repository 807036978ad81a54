import { once } from 'node:events'
import http2 from 'node:http2'
import { createEndpointHandler } from '@restatedev/restate-sdk'
import { JobCounter } from '../../job-counter.js'
import { defineServices } from './services.js'

export async function startWorker({ port, explicitCancellation }: { port: number; explicitCancellation: boolean }) {
  const jobsRun = new JobCounter()
  const services = Object.values(defineServices({ explicitCancellation }, jobsRun))
  const server = http2.createServer(createEndpointHandler({ services }))
  await once(server.listen(port, '127.0.0.1'), 'listening')
  return { untilJobsRun: (total: number) => jobsRun.reach(total) }
}
