import { readFile } from 'node:fs/promises'
import { expect, test } from 'vitest'
import { run } from '../support/processes.js'

test("the manual's snippets run, and their assertions hold", async () => {
  const manual = await readFile(new URL('../../docs/testing.md', import.meta.url), 'utf8')
  const snippets = [...manual.matchAll(/^```js\n(.*?)^```$/gms)].map(([, code]) => code)
  expect(snippets.length).toBeGreaterThan(1)
  const input = [...snippets, "console.log('done')"].join('\n')
  expect(await run(process.execPath, ['--input-type=module'], { input })).toBe('done\n')
})
