import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { getRequestListener } from '@hono/node-server'
import { print } from '../terminal.js'
import { type Hosting, openConsole } from './open-console.js'

/** Serves the console until the process is told to stop. */
export async function serveConsole(hosting: Omit<Hosting, 'url' | 'say'>, port: number, host = '127.0.0.1') {
  const signalled = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve))
  const server = createServer()
  await once(server.listen(port, host), 'listening')
  try {
    const name = host.includes(':') ? `[${host}]` : host
    const url = `http://${name}:${(server.address() as AddressInfo).port}`
    const reviews = openConsole({ ...hosting, url, say: print })
    server.on('request', getRequestListener(reviews.fetch, { overrideGlobalObjects: false }))
    await signalled
    await reviews.close()
  } finally {
    server.close()
    server.closeAllConnections()
  }
}
