/** Lines of a broker's `server.properties`. */
export type BrokerSettings = Readonly<Record<string, string | number | boolean>>

/** The cleaner gets to a topic with `QUICK_COMPACTION_TOPIC` within a second of the next write to it. */
export const QUICK_COMPACTION: BrokerSettings = {
  'log.cleaner.backoff.ms': 200,
  'log.retention.check.interval.ms': 500,
  'log.initial.task.delay.ms': 0,
}

export const QUICK_COMPACTION_TOPIC = {
  'segment.ms': '100',
  'min.cleanable.dirty.ratio': '0',
  'delete.retention.ms': '500',
} as const

/** A dead node's partitions get new leaders in two or three seconds, not ten. */
export const QUICK_FAILOVER: BrokerSettings = {
  'broker.heartbeat.interval.ms': 300,
  'broker.session.timeout.ms': 2000,
  'controller.quorum.fetch.timeout.ms': 1000,
  'controller.quorum.election.timeout.ms': 500,
  'controller.quorum.election.backoff.max.ms': 300,
  'replica.fetch.backoff.ms': 100,
}

/** The broker forgets an idle producer, and so its fence, within seconds. */
export const QUICK_PRODUCER_EXPIRY: BrokerSettings = {
  'producer.id.expiration.ms': 4000,
  'producer.id.expiration.check.interval.ms': 500,
  'transactional.id.expiration.ms': 5000,
  'transaction.remove.expired.transaction.cleanup.interval.ms': 500,
}

export function clusterSettings(nodeCount: number): BrokerSettings {
  const replicas = Math.min(nodeCount, 3)
  const replicasInSync = replicas === 3 ? 2 : 1
  return {
    'process.roles': 'broker,controller',
    'controller.listener.names': 'CONTROLLER',
    'auto.create.topics.enable': false,
    'group.initial.rebalance.delay.ms': 0,
    'default.replication.factor': replicas,
    'min.insync.replicas': replicasInSync,
    'offsets.topic.num.partitions': 4,
    'offsets.topic.replication.factor': replicas,
    'transaction.state.log.num.partitions': 4,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': replicasInSync,
  }
}
