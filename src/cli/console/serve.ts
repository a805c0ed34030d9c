import { createServer } from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { DEFAULT_HOST, startListening } from '../../adapters/http/address.js'
import { stopSignal } from '../serving.js'
import { print } from '../terminal.js'
import { type Hosting, openConsole } from './open-console.js'

/** Serves the console until the process is told to stop. */
export async function serveConsole(hosting: Omit<Hosting, 'url' | 'say'>, port: number, host = DEFAULT_HOST) {
  const signalled = stopSignal()
  const server = createServer()
  const url = await startListening(server, port, host)
  try {
    const reviews = openConsole({ ...hosting, url, say: print })
    server.on('request', getRequestListener(reviews.fetch, { overrideGlobalObjects: false }))
    await signalled
    await reviews.close()
  } finally {
    server.close()
    server.closeAllConnections()
  }
}
