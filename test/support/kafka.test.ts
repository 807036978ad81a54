import { expect, onTestFinished, test } from 'vitest'
import { consoleConsumer, consoleProducer, groupTool, kcat, topicTool } from './kafka-clients.js'
import { startKafka } from './kafka.js'

test('a killed node comes back with its records, which every outside client can reach', async () => {
  const kafka = await startKafka()
  onTestFinished(() => kafka.stop())
  const { brokers } = kafka
  await topicTool(['--create', '--topic', 'greetings'], { brokers })
  await consoleProducer(['--topic', 'greetings'], { brokers, input: 'from java\n' })

  const firstPid = kafka.node(1).pid
  await kafka.node(1).kill()
  expect(() => process.kill(firstPid, 0)).toThrow('ESRCH')
  await kafka.node(1).start()

  await kcat(['-P', '-t', 'greetings'], { brokers, input: 'from kcat\n' })
  const readTwo = ['--topic', 'greetings', '--group', 'readers', '--from-beginning', '--max-messages', '2']
  expect(await consoleConsumer(readTwo, { brokers })).toBe('from java\nfrom kcat\n')
  expect(await groupTool(['--list'], { brokers })).toContain('readers')
}, 180_000)
