import { installKafka } from './kafka-jars.js'
import { QUICK_COMPACTION } from './kafka-settings.js'
import { startKafka } from './kafka.js'
import { findKcat } from './programs.js'

/** Gives the tests a broker in `KAFKA_BROKERS`, unless that already names one. */
export default async function setUp(): Promise<(() => Promise<void>) | undefined> {
  // Installed up front, so that no download counts against a test's timeout.
  await installKafka()
  await findKcat()
  if (process.env.KAFKA_BROKERS) return undefined

  const kafka = await startKafka({ settings: QUICK_COMPACTION })
  process.env.KAFKA_BROKERS = kafka.brokers.join()
  return () => kafka.stop()
}
