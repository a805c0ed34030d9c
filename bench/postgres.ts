import { execSync } from 'node:child_process'
import { postgresStore } from 'callseal/postgres'
import { startPostgres } from '../test/postgres/server.js'
import { compare, report } from './measure.js'
import { calls } from './shop.js'

export async function postgres(): Promise<void> {
  execSync('npm install --no-package-lock --no-audit --no-fund', { cwd: new URL('peers', import.meta.url) })
  const { oneStepWorkflows } = await import('./peers/dbos.js')
  const server = await startPostgres()
  try {
    const { baseline, one, many } = await compare({
      baseline: await oneStepWorkflows(server.url, 32),
      one: calls('write', postgresStore(`${server.url}?schema=one`), { concurrency: 32 }),
      many: calls('write', postgresStore(`${server.url}?schema=many`), { concurrency: 32, tenants: 32 }),
    })
    const target = { of: 'rate', reach: 4, aim: 10 } as const
    report('Writes on PostgreSQL, 32 at once, one tenant', one, baseline, target)
    report('Writes on PostgreSQL, 32 at once, 32 tenants', many, baseline, target)
  } finally {
    await server.stop()
  }
}
