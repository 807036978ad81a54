import { runCombinations } from './combinations.js'
import { runHeadline } from './headline.js'
import { installRuntimes } from './launch.js'
import { parseOptions, USAGE } from './options.js'
import { conditions } from './report.js'
import { Runner } from './runner.js'

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2))
  if (options.help) return console.log(USAGE)
  if (process.platform !== 'linux') throw new Error('The benchmark needs Linux: it reads CPU and memory from /proc.')

  await installRuntimes(options.runtimes, options.nodeVersion)
  const runner = new Runner(options.jsonFile)
  const paragraphs = options.workloads
    ? await runCombinations(runner, options, options.workloads)
    : await runHeadline(runner, options)
  console.log(['', ...paragraphs.filter(Boolean), '## Conditions', conditions(runner.outcomes)].join('\n\n'))
}

try {
  await main()
} catch (error) {
  console.error(error instanceof Error ? error.message : error)
  console.error('`npm run bench -- --help` lists the options.')
  process.exitCode = 1
}
