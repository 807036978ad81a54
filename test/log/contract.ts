import { describe } from 'vitest'
import { createFixture } from './contract/fixture.js'
import { followContract } from './contract/follow.js'
import { groupContract } from './contract/groups.js'
import { recordContract } from './contract/records.js'
import { writerContract } from './contract/writers.js'

/**
 * What every implementation of the `Log` port must do. It asserts only what Kafka does too.
 *
 * Each call of `open` must give another `Log` on the same cluster or directory. The suite closes them.
 */
export function logContract(open) {
  describe('the log contract', () => {
    const fixture = createFixture(open)
    recordContract(fixture)
    followContract(fixture)
    writerContract(fixture)
    groupContract(fixture)
  })
}
