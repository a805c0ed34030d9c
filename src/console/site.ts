import { isLoopbackHost } from '../adapters/http/address.js'
import { CallsealError } from '../tool/errors.js'

/** Where the console is served. */
export interface Site {
  readonly origin: string
  readonly host: string
  /** Empty, or a path with no slash at its end. */
  readonly base: string
  readonly isSecure: boolean
}

const staysOnMachine = ({ hostname }: URL) => isLoopbackHost(hostname) || /^127(\.\d+){3}$/.test(hostname)

/** Cookies, client secrets and signed messages travel to these addresses, so only loopback may be plain HTTP. */
export function webAddress(text: string, what: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined
  const isPrivate = url?.protocol === 'https:' || (url?.protocol === 'http:' && staysOnMachine(url))
  if (url && isPrivate && !url.username && !url.password) return url
  const message = `${what} must be an https:// address, or http:// on loopback, with no user name or password.`
  throw new CallsealError('invalid_option', message)
}

export function siteAt(text: string): Site {
  const { origin, host, pathname, protocol, search, hash } = webAddress(text, "The console's `url`")
  if (search || hash || !/^(\/[\w.~%@-]+)*\/?$/.test(pathname)) {
    throw new CallsealError('invalid_option', "The console's `url` must be an origin and a plain path, with no query.")
  }
  return { origin, host, base: pathname.replace(/\/$/, ''), isSecure: protocol === 'https:' }
}

/** Some frameworks strip the path that a handler is mounted at, and some do not. */
export function pathWithin({ base }: Site, request: Request): string {
  const { pathname } = new URL(request.url)
  return `${pathname}/`.startsWith(`${base}/`) ? pathname.slice(base.length) || '/' : pathname
}
