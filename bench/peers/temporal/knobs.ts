export const knobs = {
  /** A `local` activity is recorded only when its workflow task ends, so such steps are not durable one by one. */
  activities: ['regular', 'local'],
  /** What a job is: a workflow with no activities, or a standalone activity. */
  job: ['workflow', 'activity'],
  eager: ['on', 'off'],
  pollers: 4,
  slots: 1024,
  /** At the server's default, each activity in a sequence waits 50 ms. */
  transferPollRps: 10_000,
} as const
