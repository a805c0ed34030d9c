import { createRemoteJWKSet, errors, jwtVerify } from 'jose'
import { type Actor, trustActor } from '../../tool/actor.js'
import { CallsealError, describeError } from '../../tool/errors.js'
import { isLoopbackHost } from '../http/address.js'
import { httpError } from './http-error.js'
import type { HandlerOptions, JwtOptions } from './options.js'

export interface SignIn {
  /** The actor, or the response that turns the request away. */
  actorOf(request: Request): Promise<Actor | Response>
  /** The server's public address, where tokens name one. */
  readonly resource?: URL
  /** RFC 9728. */
  readonly metadata?: object
}

export const METADATA_PATH = '/.well-known/oauth-protected-resource'

const CLOCK_TOLERANCE_S = 30
/** The issuer's fault, not the token's: a 401 would send the user through a sign-in that cannot help. */
const KEYS_UNAVAILABLE = new Set(['ERR_JOSE_GENERIC', 'ERR_JWKS_TIMEOUT', 'ERR_JWKS_INVALID'])

export function signInFor(
  identity: HandlerOptions['identity'],
  isLoopback: boolean,
  report: (error: unknown) => void,
): SignIn {
  if (typeof identity === 'function') {
    return { actorOf: async (request) => checked(await identity(request)) ?? httpError(401, 'Sign in first.') }
  }
  if (identity && 'jwt' in identity) return bearerTokens(identity.jwt, report)
  const actor = trustActor(identity, 'identity')
  if (isLoopback) return { actorOf: async () => actor }
  const why = 'Whoever reached the port would act as the one fixed actor, so it is served on loopback only.'
  throw new CallsealError('invalid_option', `${why} To serve others, identify them with \`jwt\`.`)
}

const checked = (actor: Actor | null | undefined) => (actor ? trustActor(actor) : undefined)

function bearerTokens({ issuer, audience, jwks, actor }: JwtOptions, report: (error: unknown) => void): SignIn {
  const resource = urlOf(audience, 'audience')
  const keysUrl = urlOf(jwks, 'jwks')
  if (keysUrl.protocol !== 'https:' && !isLoopbackHost(keysUrl.hostname)) {
    throw new CallsealError('invalid_option', '`jwt.jwks` must be https, or http on loopback.')
  }
  if (!issuer || typeof actor !== 'function') {
    throw new CallsealError('invalid_option', '`jwt` needs `issuer`, `audience`, `jwks` and `actor`.')
  }
  const keys = createRemoteJWKSet(keysUrl)
  const rules = { issuer, audience, requiredClaims: ['exp'], clockTolerance: CLOCK_TOLERANCE_S }
  const challenge = `Bearer resource_metadata="${resource.origin}${METADATA_PATH}${resource.pathname.replace(/\/$/, '')}"`
  const unauthorized = (message: string, detail = '') =>
    httpError(401, message, undefined, { 'www-authenticate': challenge + detail })

  async function actorOf(request: Request): Promise<Actor | Response> {
    const token = /^bearer +(\S+)$/i.exec(request.headers.get('authorization') ?? '')?.[1]
    if (!token) return unauthorized('A bearer token is needed.')
    let claims: Record<string, unknown>
    try {
      claims = (await jwtVerify(token, keys, rules)).payload
    } catch (error) {
      if (error instanceof errors.JOSEError && !KEYS_UNAVAILABLE.has(error.code)) {
        return unauthorized(`The token is not valid: ${error.message}.`, ', error="invalid_token"')
      }
      report(new Error(`The keys at ${keysUrl.href} could not be fetched: ${describeError(error)}`))
      return httpError(503, 'Tokens cannot be checked at the moment.')
    }
    return (
      checked(await actor(claims)) ?? httpError(403, 'The token is valid, but stands for nobody who may call here.')
    )
  }

  const metadata = { resource: audience, authorization_servers: [issuer], bearer_methods_supported: ['header'] }
  return { actorOf, resource, metadata }
}

function urlOf(text: string, option: string): URL {
  if (URL.canParse(text) && /^https?:/.test(text)) return new URL(text)
  throw new CallsealError('invalid_option', `\`jwt.${option}\` must be an http or https URL.`)
}
