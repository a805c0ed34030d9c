import { hash, hkdfSync, randomBytes, randomUUID } from 'node:crypto'
import type { Context } from 'hono'
import { deleteCookie, getCookie, setCookie } from 'hono/cookie'
import { EncryptJWT, jwtDecrypt } from 'jose'
import type { Actor } from '../../tool/actor.js'
import { CallsealError } from '../../tool/errors.js'
import type { Site } from '../site.js'

/** A working day. Roles are read again at the next sign-in. */
const SESSION_SECONDS = 8 * 3600

/** Browsers silently drop a cookie of more than 4,096 bytes, name included. */
const MAX_COOKIE_LENGTH = 4000

/** An encrypted cookie that expires, so that replicas need share nothing but a secret. */
export class SealedCookie<Value> {
  readonly #name: string
  readonly #key: Uint8Array
  readonly #attributes
  /** Ids of cookies that were ended early, each with its expiry. */
  readonly #ended = new Map<string, number>()

  constructor(
    site: Site,
    purpose: string,
    private readonly seconds: number,
    secret?: string,
  ) {
    if (secret !== undefined && secret.length < 32) {
      throw new CallsealError('invalid_option', '`sessionSecret` must be random text of at least 32 characters.')
    }
    // Cookies ignore ports, so two consoles on one machine need different names.
    const name = `callseal-${purpose}-${hash('sha256', site.origin + site.base).slice(0, 8)}`
    // With this prefix, a sibling subdomain cannot plant a session of its own.
    this.#name = site.isSecure ? `__Host-${name}` : name
    this.#key = new Uint8Array(hkdfSync('sha256', secret ?? randomBytes(32), '', name, 32))
    this.#attributes = { path: '/', httpOnly: true, secure: site.isSecure, sameSite: 'Lax' } as const
  }

  async write(c: Context, value: Value): Promise<void> {
    const sealed = await new EncryptJWT({ value })
      .setProtectedHeader({ alg: 'dir', enc: 'A256GCM' })
      .setJti(randomUUID())
      .setExpirationTime(`${this.seconds}s`)
      .encrypt(this.#key)
    if (sealed.length > MAX_COOKIE_LENGTH) {
      throw new Error("A person's roles and attributes do not fit in a cookie. Keep only those that the tools use.")
    }
    setCookie(c, this.#name, sealed, { ...this.#attributes, maxAge: this.seconds })
  }

  async read(c: Context): Promise<Value | undefined> {
    return (await this.#open(c))?.value
  }

  async end(c: Context): Promise<void> {
    const opened = await this.#open(c)
    for (const [id, expiry] of this.#ended) if (expiry * 1000 < Date.now()) this.#ended.delete(id)
    if (opened) this.#ended.set(opened.jti, opened.exp)
    deleteCookie(c, this.#name, this.#attributes)
  }

  async #open(c: Context) {
    type Sealed = { value: Value; jti: string; exp: number }
    const opened = await jwtDecrypt<Sealed>(getCookie(c, this.#name) ?? '', this.#key).catch(() => undefined)
    return opened && !this.#ended.has(opened.payload.jti) ? opened.payload : undefined
  }
}

export type Sessions = SealedCookie<Actor>

export const sessionsAt = (site: Site, secret?: string): Sessions =>
  new SealedCookie(site, 'session', SESSION_SECONDS, secret)
