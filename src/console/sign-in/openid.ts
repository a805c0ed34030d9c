import { type Context, Hono } from 'hono'
import * as client from 'openid-client'
import { trustActor } from '../../tool/actor.js'
import { CallsealError } from '../../tool/errors.js'
import type { OpenIdOptions } from '../options.js'
import { type Site, webAddress } from '../site.js'
import { SealedCookie, type Sessions } from './sessions.js'

/** What the browser carries to the provider and back. */
type Attempt = { state: string; nonce: string; verifier: string; next: string }

const ATTEMPT_SECONDS = 600

/** The authorization code flow, with PKCE, state and nonce. */
export function openIdRoutes(site: Site, sessions: Sessions, options: OpenIdOptions, report: (error: unknown) => void) {
  const { clientId, clientSecret, scope = 'openid profile email' } = options
  const issuer = webAddress(options.issuer, '`signIn.issuer`')
  if (!clientId || typeof options.actor !== 'function') {
    throw new CallsealError('invalid_option', 'OpenID Connect needs `clientId`, and `actor`, a function of the claims.')
  }
  const attempts = new SealedCookie<Attempt>(site, 'attempt', ATTEMPT_SECONDS, options.sessionSecret)
  const callback = `${site.origin}${site.base}/sign-in/callback`
  const turnAway = (c: Context, why: string) => c.redirect(`${site.base}/?sign-in=${why}`, 303)

  let discovered: client.Configuration | undefined
  async function provider(): Promise<client.Configuration> {
    const execute = issuer.protocol === 'http:' ? [client.allowInsecureRequests] : []
    discovered ??= await client.discovery(issuer, clientId, undefined, authentication(clientSecret), { execute })
    return discovered
  }

  async function claimsOf(c: Context, attempt: Attempt) {
    const config = await provider()
    const tokens = await client.authorizationCodeGrant(config, new URL(callback + new URL(c.req.url).search), {
      pkceCodeVerifier: attempt.verifier,
      expectedState: attempt.state,
      expectedNonce: attempt.nonce,
    })
    const claims = tokens.claims() as client.IDToken
    if (!config.serverMetadata().userinfo_endpoint) return claims
    // Providers differ in which of the two holds roles and groups.
    return { ...(await client.fetchUserInfo(config, tokens.access_token, claims.sub)), ...claims }
  }

  return new Hono()
    .get('/sign-in', async (c) => {
      const asked = c.req.query('next') ?? ''
      const next = /^\/[\x21-\x7e]{0,1000}$/.test(asked) ? asked : '/'
      const [state, nonce, verifier] = [client.randomState(), client.randomNonce(), client.randomPKCECodeVerifier()]
      const address = client.buildAuthorizationUrl(await provider(), {
        ...{ redirect_uri: callback, scope, state, nonce, code_challenge_method: 'S256' },
        code_challenge: await client.calculatePKCECodeChallenge(verifier),
      })
      await attempts.write(c, { state, nonce, verifier, next })
      return c.redirect(address, 303)
    })
    .get('/sign-in/callback', async (c) => {
      const attempt = await attempts.read(c)
      if (!attempt) return turnAway(c, 'failed')
      const person = await options.actor(await claimsOf(c, attempt))
      await attempts.end(c)
      if (!person) return turnAway(c, 'not_admitted')
      await sessions.write(c, trustActor(person, 'The person from `signIn.actor`'))
      // The origin is spelt out, so that `next` can only ever be a path on it.
      return c.redirect(`${site.origin}${site.base}${attempt.next}`, 303)
    })
    .onError((error, c) => {
      report(error)
      return turnAway(c, 'failed')
    })
}

/** HTTP Basic is the standard's default, and what a client is registered with unless it says otherwise. */
function authentication(secret: string | undefined): client.ClientAuth {
  if (secret === undefined) return client.None()
  return (server, ...rest) => {
    const takesBasic = server.token_endpoint_auth_methods_supported?.includes('client_secret_basic') ?? true
    return (takesBasic ? client.ClientSecretBasic : client.ClientSecretPost)(secret)(server, ...rest)
  }
}
