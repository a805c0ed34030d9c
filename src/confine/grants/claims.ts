import type { CredentialRequest } from '../../tool/reach.js'

/** Keeps any other token that the same key signs from passing as a grant. */
export const grantType = 'callseal-grant+jwt'

export type GrantClaims = {
  readonly iss: string
  readonly sub: string
  readonly aud: string
  readonly iat: number
  readonly exp: number
  readonly jti: string
  readonly tenant_id: string
  readonly tool: string
  readonly purpose: CredentialRequest['purpose']
  // A list, not OAuth's spaced string, in which one scope that holds a space would become two.
  readonly scopes: readonly string[]
  readonly resources: readonly string[]
  readonly args_sha256: string
  readonly idempotency_key?: string
}
