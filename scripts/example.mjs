import { existsSync, readdirSync } from 'node:fs'
import path from 'node:path'
import { root, runExample } from './project.mjs'

const folder = path.join(root, 'examples')
const names = readdirSync(folder).filter((each) => existsSync(path.join(folder, each, 'main.ts')))
const [name = ''] = process.argv.splice(2, 1)
if (!names.includes(name)) {
  console.error(`Usage: npm run example <${names.join(' | ')}>`)
  process.exit(2)
}
await runExample(name)
