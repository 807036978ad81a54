import { catalog } from './catalog.js'
import type { Measurement } from './measurement.js'
import { baseMeasurement, type Options } from './options.js'
import { detailTable, steadyStateLines } from './report.js'
import type { Runner } from './runner.js'
import type { Workload } from './runtime.js'

/** Measures every combination that the options name, and gives the report's paragraphs. */
export async function runCombinations(runner: Runner, options: Options, workloads: Workload[]): Promise<string[]> {
  const measurements: Measurement[] = []
  for (const workload of workloads) {
    for (const runtime of options.runtimes) {
      if (!catalog[runtime].workloads.includes(workload)) {
        console.error(`Leaving out ${workload} on ${runtime}, which runs ${catalog[runtime].workloads.join(', ')}.`)
        continue
      }
      for (const durability of options.durabilities) {
        for (const concurrency of options.concurrencies ?? [undefined]) {
          measurements.push({ ...baseMeasurement(options, runtime), workload, durability, concurrency })
        }
      }
    }
  }
  if (measurements.length === 0) throw new Error('There is nothing to measure.')
  const series = await runner.measure(measurements, options.repeat)
  return [detailTable(series), steadyStateLines(series)]
}
