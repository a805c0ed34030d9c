import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { type Scripted, wireFor } from './wire.js'

/** A loopback server that plays one scripted response for each request, in the format of the API that was asked. */
export async function startModel(...script: Scripted[]) {
  const requests: ReturnType<typeof JSON.parse>[] = []
  const server = createServer(async (request, response) => {
    const body = JSON.parse(await text(request))
    const path = request.url ?? ''
    const scripted = script[requests.push({ ...body, authorization: request.headers.authorization }) - 1]
    if (!scripted) return response.writeHead(400).end('{"error":{"message":"The script has ended."}}')
    const wire = wireFor(path)
    if (!body.stream && !path.includes('stream')) {
      return response.writeHead(200, { 'content-type': 'application/json' }).end(wire.whole(scripted))
    }
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    for (const event of scripted.events ?? wire.events(scripted)) {
      const name = typeof event === 'object' && 'type' in event ? `event: ${event.type}\n` : ''
      response.write(`${name}data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`)
    }
    return response.end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.closeAllConnections()
    server.close()
  })
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests }
}
