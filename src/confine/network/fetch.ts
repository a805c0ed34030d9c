import { ConfinementError, quote } from '../refusal.js'
import type { RunState } from '../run-state.js'
import { Exchange } from './exchange.js'
import { type Hop, redirected, redirectStatuses } from './redirects.js'
import { admitMethod, admitUrl, type NetworkRules } from './rules.js'
import type { Transport } from './transport.js'
import type { Wire } from './wire.js'

/** A stream is sent as it comes. Any other body is read whole, to have a length and to survive a redirect. */
async function bodyOf(request: Request, init: RequestInit | undefined, signal: AbortSignal): Promise<Hop['body']> {
  if (!request.body || Symbol.asyncIterator in Object(init?.body)) return request.body
  return new Response(request.body.pipeThrough(new TransformStream(), { signal })).arrayBuffer()
}

async function follow(
  rules: NetworkRules,
  transport: Transport,
  first: Hop,
  mode: Request['redirect'],
  exchange: Exchange,
) {
  let hop = first
  for (let redirects = 0; ; redirects++) {
    const response = await transport.send(hop, exchange.signal)
    const location = redirectStatuses.includes(response.status) ? response.headers.get('location') : null
    if (location === null || mode === 'manual') return exchange.deliver(response, hop.url, redirects > 0)
    await response.body?.cancel().catch(() => {})
    if (mode === 'error') throw new TypeError('fetch failed', { cause: new Error('unexpected redirect') })
    if (redirects === rules.maxRedirects) {
      const message = `The request to ${quote(first.url.origin)} was redirected more than ${redirects} times.`
      throw new ConfinementError('too_many_redirects', message)
    }
    // A header arrives as one character a byte, and servers put raw UTF-8 in this one.
    hop = redirected(hop, response.status, admitUrl(rules, Buffer.from(location, 'latin1').toString(), hop.url))
    admitMethod(rules, hop.method, hop.url)
  }
}

/** A standard `fetch` that reaches only what the rules allow, for as long as the run lasts. */
export function scopedFetch(rules: NetworkRules, wire: Wire, run: RunState): typeof globalThis.fetch {
  let transport: Promise<Transport> | undefined

  return async function fetch(input, init) {
    let exchange: Exchange | undefined
    try {
      run.signal.throwIfAborted()
      const url = admitUrl(rules, input instanceof Request ? input.url : String(input))
      // Only the method, headers and body are taken from this, so `dispatcher` and its like have no effect.
      const request = new Request(input instanceof Request ? input : url, init)
      admitMethod(rules, request.method, url)
      if (request.integrity) throw new TypeError('The scoped fetch does not check `integrity`: hash the body instead.')
      const headers = new Headers(request.headers)
      headers.delete('host')

      exchange = new Exchange(rules, run, request)
      const hop = { url, method: request.method, headers, body: await bodyOf(request, init, exchange.signal) }
      // Loaded here, so that a program whose tools never fetch does not load undici.
      transport ??= import('./transport.js').then(({ Transport }) => new Transport(rules, wire, run))
      return await follow(rules, await transport, hop, request.redirect, exchange)
    } catch (error) {
      exchange?.end()
      throw run.noted(error)
    }
  }
}
