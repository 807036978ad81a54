import { readToEnd } from '#dist/log/read-to-end.js'

/** Every record of a topic. */
export async function recordsIn(log, topic) {
  const records = []
  for (let partition = 0; partition < (await log.describeTopic(topic)).partitions; partition++) {
    for await (const record of readToEnd(log, { topic, partition }, 0)) records.push(record)
  }
  return records
}

/** The keys that compaction would keep, less the claims. */
export function liveKeysOf(records) {
  const latest = new Map(records.map(({ key, value }) => [String(key), value]))
  return [...latest].filter(([key, value]) => value && !key.startsWith('claim/')).map(([key]) => key)
}
