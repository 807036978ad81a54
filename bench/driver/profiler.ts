import { writeFile } from 'node:fs/promises'
import { Session } from 'node:inspector/promises'

const session = new Session()

/** Profiles this process between two moments. Node's `--cpu-prof` would include start-up and warm-up. */
export const profiler = {
  async startProfile(): Promise<void> {
    session.connect()
    await session.post('Profiler.enable')
    await session.post('Profiler.start')
  },

  async saveProfile(file: string): Promise<void> {
    const { profile } = await session.post('Profiler.stop')
    session.disconnect()
    await writeFile(file, JSON.stringify(profile))
  },
}
