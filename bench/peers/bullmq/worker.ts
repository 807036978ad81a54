import { Worker, type Job, type RedisOptions } from 'bullmq'
import { increment, type Payload } from '../../payload.js'

export async function startWorker(settings: {
  queue: string
  connection: RedisOptions
  workers: number
  slots: number
}) {
  const { queue, connection, slots } = settings
  const handle = async (job: Job<Payload>) => increment(job.data)
  for (let started = 0; started < settings.workers; started++) {
    await new Worker(queue, handle, { connection, concurrency: slots }).waitUntilReady()
  }
}
