import { Kafka, logLevel } from 'kafkajs'

/** Gives a function that counts the records ever written to a queue's `closed` topic: one for each short run. */
export async function watchClosedTopic(brokers: string[], domain: string): Promise<() => Promise<number>> {
  const admin = new Kafka({ brokers, logLevel: logLevel.ERROR }).admin()
  await admin.connect()
  return async () => {
    const partitions = await admin.fetchTopicOffsets(`odradek.${domain}.default.closed`)
    return partitions.reduce((total, { high }) => total + Number(high), 0)
  }
}
