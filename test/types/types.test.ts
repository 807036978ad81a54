import path from 'node:path'
import { expect, test } from 'vitest'
import { run } from '../support/processes.js'

// A mistake that compiles shows as an unused @ts-expect-error.
test('natural programs compile, and mistakes do not', async () => {
  const tsc = path.join(import.meta.dirname, '../../node_modules/.bin/tsc')
  expect(await run(tsc, ['--project', import.meta.dirname])).toBe('')
})
