// Stops the process's workers on SIGTERM and SIGINT.
const SIGNALS = ['SIGTERM', 'SIGINT'] as const

type Stop = () => Promise<void>
const stops = new Set<Stop>()

/** Gives the function that undoes it. */
export function stopOnSignals(stop: Stop): () => void {
  if (stops.size === 0) for (const signal of SIGNALS) process.prependListener(signal, onSignal)
  stops.add(stop)
  return () => {
    stops.delete(stop)
    if (stops.size === 0) stopListening()
  }
}

function stopListening(): void {
  for (const signal of SIGNALS) process.off(signal, onSignal)
}

function onSignal(signal: NodeJS.Signals): void {
  // From here on, a second signal ends the process at once.
  stopListening()
  // Listening took away the signal's default, which is to end the process. A program that listens too decides for itself.
  const isLastWord = process.listenerCount(signal) === 0
  void Promise.allSettled([...stops].map((stop) => stop())).then(() => isLastWord && process.exit())
}
