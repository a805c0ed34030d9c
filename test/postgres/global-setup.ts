import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { TestProject } from 'vitest/node'
import { startPostgres } from './server.js'

declare module 'vitest' {
  interface ProvidedContext {
    postgresStarter: string
  }
}

/** Answers the first test that asks by starting the run's one PostgreSQL, so that other runs do not pay for it. */
export default async function setup(project: TestProject) {
  let postgres: ReturnType<typeof startPostgres> | undefined
  const starter = createServer((_, response) => {
    postgres ??= startPostgres({ fsync: 'off' })
    postgres.then(
      ({ url }) => response.end(url),
      (error) => response.writeHead(500).end(String(error)),
    )
  })
  await once(starter.listen(0, '127.0.0.1'), 'listening')
  project.provide('postgresStarter', `http://127.0.0.1:${(starter.address() as AddressInfo).port}`)

  return async () => {
    starter.close().closeAllConnections()
    await (await postgres?.catch(() => undefined))?.stop()
  }
}
