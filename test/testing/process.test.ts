import { readdir } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { run, scratchDir } from '../support/processes.js'

const fixture = (name: string) => new URL(`fixtures/${name}`, import.meta.url)

test.each([
  ['with no broker, in production', { KAFKA_BROKERS: undefined, NODE_ENV: 'production' }],
  ['with KAFKA_BROKERS set', {}],
])('the kit works under node:test %s, says nothing and leaves nothing', async (_, variables) => {
  const dir = await scratchDir('kit')
  onTestFinished(() => dir.remove())
  const env = { ...process.env, ...variables, TMPDIR: dir.path }
  const args = ['--test', '--test-reporter=tap', fileURLToPath(fixture('under-node-test.mjs'))]
  const output = await run(process.execPath, args, { cwd: dir.path, env })
  expect(output).toMatch(/^# pass 3$/m)
  expect(output).not.toContain('"level"')
  expect(await readdir(dir.path)).toEqual([])
})

test("importing 'odradek' does not load the kit", async () => {
  const importing = (specifier: string) => {
    const hook = JSON.stringify(fixture('forbid-kit.mjs').href)
    const program = `(await import('node:module')).register(${hook}); await import('${specifier}')`
    return run(process.execPath, ['--input-type=module', '--eval', program])
  }
  await importing('odradek')
  await expect(importing('odradek/testing')).rejects.toThrow('The test kit was loaded.')
})
