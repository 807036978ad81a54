// Kafka clients that share no code with Odradek, to show that it works with whatever else is on the cluster.
import { installKafka, QUICK_START_JVM } from './kafka-jars.js'
import { sharedBrokers } from './kafka.js'
import { run, type RunOptions } from './processes.js'
import { findKcat } from './programs.js'

export interface ClientOptions extends Pick<RunOptions, 'input' | 'timeoutMs'> {
  /** The shared brokers unless given. */
  brokers?: readonly string[]
}

/** Runs kcat and gives its output. Its default partitioner is CRC32, where Java's and kafkajs's is murmur2. */
export async function kcat(args: readonly string[], options: ClientOptions = {}): Promise<string> {
  const { brokers = sharedBrokers(), ...runOptions } = options
  return run(await findKcat(), ['-b', brokers.join(), ...args], runOptions)
}

/** Makes a function that runs a class of `org.apache.kafka.tools` and gives its output. */
export function javaTool(className: string) {
  return async (args: readonly string[], options: ClientOptions = {}): Promise<string> => {
    const { brokers = sharedBrokers(), ...runOptions } = options
    const { java, javaArgs } = await installKafka()
    const tool = [`org.apache.kafka.tools.${className}`, '--bootstrap-server', brokers.join(), ...args]
    return run(java, [...javaArgs, ...QUICK_START_JVM, ...tool], runOptions)
  }
}

export const consoleProducer = javaTool('ConsoleProducer')
export const consoleConsumer = javaTool('consumer.ConsoleConsumer')
export const groupTool = javaTool('consumer.group.ConsumerGroupCommand')
export const topicTool = javaTool('TopicCommand')
