import { runExample } from './project.mjs'

await runExample('orders')
