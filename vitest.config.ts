import { defineConfig } from 'vitest/config'

export default defineConfig({
  resolve: { tsconfigPaths: true },
  // Generous, since many tests start real processes; no test asserts on speed.
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/postgres/global-setup.ts',
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
})
