import { writeFile } from 'node:fs/promises'
import path from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { copySources } from '../package/outside-project.js'
import { sharedBrokers } from '../support/kafka.js'
import { run, scratchDir } from '../support/processes.js'

const TIMEOUT_MS = 5 * 60_000
let clone

beforeAll(async () => copySources((clone = await scratchDir('start')).path))
afterAll(() => clone.remove())

const npmStart = (args, KAFKA_BROKERS?) =>
  run('npm', ['start', '--', ...args], {
    cwd: clone.path,
    env: { ...process.env, KAFKA_BROKERS },
    timeoutMs: TIMEOUT_MS,
  })

test(
  'on a fresh clone, npm start installs what it needs and pays each sample order once',
  { timeout: TIMEOUT_MS },
  async () => {
    const output = await npmStart([])
    expect(output).toMatch(
      /Using the embedded log.*Killed worker 1.*delivered again.*Each of the 8 orders was paid once/s,
    )
  },
)

test(
  'with KAFKA_BROKERS and an untidy file, it runs on Kafka and names each line that it cannot use',
  { timeout: TIMEOUT_MS },
  async () => {
    const lines = [
      '\uFEFF{"id":"a","amount":1}',
      '{"id":"b","amo',
      '',
      '{"id":7,"amount":2}',
      '{"id":"a","amount":1}',
      '{"id":"c"}',
    ]
    await writeFile(path.join(clone.path, 'mine.jsonl'), lines.join('\r\n'))
    const output = await npmStart(['mine.jsonl'], sharedBrokers().join())
    expect(output).toMatch(
      /Using Kafka.*line 2 is parked: .*not valid JSON.*line 5 repeats the id of line 1.*line 6 is parked: .*"amount"/s,
    )
    expect(output).toContain('Each of the 2 orders was paid once.')
  },
)

test('a file with no orders is refused with the reason', { timeout: TIMEOUT_MS }, async () => {
  await writeFile(path.join(clone.path, 'text.jsonl'), '{"id":"a","amount":"1"}')
  await expect(npmStart(['text.jsonl'])).rejects.toThrow(/line 1: An order needs an "amount".*has no orders/s)
})
