import { appendFileSync, writeFileSync } from 'node:fs'
import { launch } from './launch.js'
import type { Measurement, Outcome } from './measurement.js'
import { progressLine } from './report.js'
import { Series } from './series.js'

/** Runs measurements one at a time, and reports each as it ends. */
export class Runner {
  readonly outcomes: Outcome[] = []
  readonly #jsonFile: string | undefined

  constructor(jsonFile: string | undefined) {
    this.#jsonFile = jsonFile
    if (jsonFile) writeFileSync(jsonFile, '')
  }

  /** Repeats take turns, so that a slow spell of the machine does not fall on one runtime alone. */
  async measure(measurements: readonly Measurement[], repeat = 1): Promise<Series[]> {
    const series: Series[] = []
    for (const measurement of measurements) series.push(new Series(await this.#measureOne(measurement)))
    for (let round = 1; round < repeat; round++) {
      for (const [index, measurement] of measurements.entries()) {
        series[index]!.outcomes.push(await this.#measureOne(measurement))
      }
    }
    return series
  }

  async #measureOne(measurement: Measurement): Promise<Outcome> {
    const outcome = await launch(measurement)
    this.outcomes.push(outcome)
    console.error(progressLine(new Series(outcome)))
    if (this.#jsonFile) appendFileSync(this.#jsonFile, `${JSON.stringify(outcome)}\n`)
    return outcome
  }
}
