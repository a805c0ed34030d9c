import { once } from 'node:events'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { prepareConfinement, refusalBehind } from '../../src/confine/confinement.js'

export const publicAddress = '93.184.216.34'

export function openRun(declared, wire = undefined, signal = new AbortController().signal) {
  const run = prepareConfinement(declared, wire).open(signal)
  onTestFinished(() => run.close())
  return run
}

/** The cause of the refusal that a promise ends in; any other ending comes back as itself, to fail the assertion. */
export const causeOf = (promise) =>
  promise.then(
    () => 'not refused',
    (error) => refusalBehind(error)?.cause ?? error,
  )

/**
 * One loopback server that plays every host. Whatever address the code under test chooses is only written down:
 * the socket always goes to this server, so a broken guard connects nowhere else.
 */
export async function pretendInternet(handle = (_request, response) => response.end('ok')) {
  const requests = []
  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => Buffer.alloc(0))
    requests.push({ method: request.method, url: request.url, headers: request.headers, body })
    handle(request, response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.closeAllConnections()
    server.close()
  })
  const names = new Map()
  const lookups = []
  const dialed = []
  const sockets = []
  const wire = {
    async resolve(hostname) {
      lookups.push(hostname)
      return names.get(hostname) ?? [publicAddress]
    },
    dial(addresses, port) {
      dialed.push({ addresses, port })
      sockets.push(connect(server.address().port, '127.0.0.1'))
      return sockets.at(-1)
    },
  }
  const open = (network, signal = undefined) => openRun({ network }, wire, signal)
  return { open, wire, names, lookups, dialed, sockets, requests, port: server.address().port }
}

/** Redirects `/307?to=URL`, and answers anything else with `ok`. */
export function redirector(request, response) {
  const url = new URL(request.url, 'http://any')
  const to = url.searchParams.get('to')
  if (to === null) return response.end('ok')
  response.writeHead(Number(url.pathname.slice(1)), { location: Buffer.from(to).toString('latin1') }).end('moved')
}

export const via = (status, to, origin = 'http://api.test') => `${origin}/${status}?to=${encodeURIComponent(to)}`
