import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    // Test files start brokers and workers of their own; more at once would starve those into timeouts.
    maxWorkers: 2,
    // Tests run the built package, untransformed, as users and child processes do.
    server: { deps: { external: [/\/dist\//] } },
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
})
