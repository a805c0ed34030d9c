import { availableParallelism } from 'node:os'
import { defineConfig } from 'vitest/config'

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/postgres/global-setup.ts',
    // Much of a test's time goes to waiting for a disk, a deadline or another process.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
    // Generous, since many tests start real processes; no test asserts on speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
})
