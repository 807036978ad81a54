// kafkajs as an operator or another team's service would use it. Each client is disconnected when the test ends.
import kafkajs from 'kafkajs'
import { onTestFinished } from 'vitest'
import { eventually } from '../support/apps.js'
import { sharedBrokers } from '../support/kafka.js'

const { ConfigResourceTypes, Kafka, logLevel, Partitioners } = kafkajs

const cluster = () => new Kafka({ brokers: sharedBrokers(), logLevel: logLevel.NOTHING })

async function connected<Client extends kafkajs.Admin | kafkajs.Producer>(client: Client): Promise<Client> {
  await client.connect()
  onTestFinished(() => client.disconnect())
  return client
}

export const connectAdmin = () => connected(cluster().admin())

export const connectProducer = (config: kafkajs.ProducerConfig = {}) =>
  connected(cluster().producer({ createPartitioner: Partitioners.DefaultPartitioner, ...config }))

/** Keeps the topic's other settings, and resolves once the broker reports the new one. */
export async function setTopicSetting(admin: kafkajs.Admin, topic: string, name: string, value: string) {
  const resource = { type: ConfigResourceTypes.TOPIC, name: topic }
  const read = async () => {
    const { resources } = await admin.describeConfigs({ resources: [resource], includeSynonyms: false })
    const own = resources[0]!.configEntries.filter((entry) => !entry.isDefault && !entry.readOnly)
    return own.map((entry) => ({ name: entry.configName, value: entry.configValue }))
  }
  const configEntries = [...(await read()).filter((entry) => entry.name !== name), { name, value }]
  await admin.alterConfigs({ validateOnly: false, resources: [{ ...resource, configEntries }] })
  await eventually(read).toContainEqual({ name, value })
}
