import { ConfinementError, quote } from '../refusal.js'

/** One request on the way to a response. */
export interface Hop {
  readonly url: URL
  readonly method: string
  readonly headers: Headers
  readonly body: ArrayBuffer | ReadableStream | null
}

export const redirectStatuses = [301, 302, 303, 307, 308]

// Any other header may be a credential, whatever its name: X-Api-Key, Private-Token.
const harmlessHeaders = ['accept', 'accept-encoding', 'accept-language', 'cache-control', 'range', 'user-agent']

/** The request that a redirect asks for, by the Fetch standard, less anything that could carry a credential away. */
export function redirected(hop: Hop, status: number, url: URL): Hop {
  const sameOrigin = url.origin === hop.url.origin
  const becomesGet = status === 303 ? hop.method !== 'HEAD' : status <= 302 && hop.method === 'POST'
  const body = becomesGet ? null : hop.body
  if (body instanceof ReadableStream || (body?.byteLength && !sameOrigin)) {
    const why = sameOrigin ? 'a streamed body a second time' : 'the body to another origin'
    throw new ConfinementError('redirect_with_body', `A redirect to ${quote(url.origin)} would send ${why}.`)
  }
  const kept = [...hop.headers].filter(
    ([name]) => (sameOrigin || harmlessHeaders.includes(name)) && !(becomesGet && name.startsWith('content-')),
  )
  return { url, method: becomesGet ? 'GET' : hop.method, headers: new Headers(kept), body }
}
