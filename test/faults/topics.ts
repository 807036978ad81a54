// Looks at topics from outside, with kcat.
import { kcat } from '../support/kafka-clients.js'

/** One line for each committed record, in kcat's `format`. */
export async function readTopic(topic, format = '%s', brokers?) {
  const args = ['-C', '-t', topic, '-e', '-q', '-X', 'isolation.level=read_committed', '-f', `${format}\n`]
  return (await kcat(args, { brokers })).split('\n').slice(0, -1)
}

export const readJson = async (topic, brokers?) =>
  (await readTopic(topic, '%s', brokers)).map((line) => JSON.parse(line))

export const writeJson = (topic, values, brokers?) =>
  kcat(['-P', '-t', topic, '-X', 'sticky.partitioning.linger.ms=0', '-X', 'enable.idempotence=true'], {
    input: values.map((value) => `${JSON.stringify(value)}\n`).join(''),
    brokers,
  })

/** The runs on a closed topic, as `<id>/<generation>`. A run that was copied twice counts once. */
export const closedRuns = async (topic) =>
  new Set((await readTopic(topic, '%k')).map((key) => key.replace(/\/\d+$/, '')))
