/** What one run may hold. Reaching a limit affects that run alone, and loses nothing. */
export const LIMITS = {
  /** From either of these on, `ctx.shouldContinueAsNew` is true. */
  adviceEvents: 10_000,
  adviceBytes: 10_000_000,
  /** Past either, a run that asks for more is blocked, signals are parked and calls are refused. */
  historyEvents: 200_000,
  historyBytes: 200_000_000,
  /** A further call on `ctx` is rejected. */
  pendingSteps: 50_000,
  /** A further signal is parked. */
  unreadSignals: 10_000,
  /** A further update, or call of a keyed actor, is refused. */
  pendingCalls: 10_000,
  /** The payloads of unread signals and unfinished calls. Well under `historyBytes`, since a roll-over carries them. */
  waitingBytes: 50_000_000,
  /** The oldest are forgotten. */
  dedupeKeys: 10_000,
  dedupeOutcomeBytes: 256_000,
  /** Past this, the next run or snapshot gets one count in place of each name's own. */
  countedNames: 1000,
  attributesBytes: 8192,
} as const
