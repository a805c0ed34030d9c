import type { MiddlewareHandler } from 'hono'
import { bodyLimit } from 'hono/body-limit'

/** Hono's `bodyLimit` copies a request of unstated length, which fails for the stand-in that its Node server makes. */
export function limitBody(maxSize: number, onError: () => Response): MiddlewareHandler {
  const limit = bodyLimit({ maxSize, onError })
  return (c, next) => {
    const { url, method, headers, body, signal } = c.req.raw
    const isSized = headers.has('content-length') && !headers.has('transfer-encoding')
    if (body && !isSized) c.req.raw = new Request(url, { method, headers, body, signal, duplex: 'half' } as RequestInit)
    return limit(c, next)
  }
}
