import { connect } from 'odradek'
import { compose, greet } from './hello.js'

const app = await connect({ domain: 'example-hello', partitions: 1, logger: false })
await app.worker({ register: [greet, compose] })

console.log(await app.execute(greet, 'world'))
await app.close()
