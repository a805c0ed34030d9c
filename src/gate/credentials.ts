import { hash } from 'node:crypto'
import { canonicalJson } from '../envelope/canonical.js'
import type { CredentialRequest, Credentials } from '../tool/reach.js'
import type { Call } from './call.js'
import type { Scope } from './deadline.js'

const NONE: Credentials = Object.freeze({})

type Subject = Pick<Call, 'visit' | 'tool' | 'args' | 'resources'>

export function scopesFor({ tool }: Pick<Call, 'tool'>, purpose: CredentialRequest['purpose']): string[] {
  const { read = [], write = [] } = tool.definition.scopes ?? {}
  return [...new Set(purpose === 'execute' ? [...read, ...write] : read)]
}

/** Asks the provider for just the scopes that this hook may have, and notes the values so that no text shows them. */
export async function credentialsFor(
  call: Subject,
  purpose: CredentialRequest['purpose'],
  scope: Scope,
  idempotencyKey?: string,
): Promise<Credentials> {
  const { visit, tool, resources } = call
  const { credentials: provider, service } = visit.context.options
  const scopes = tool.definition.scopes && scopesFor(call, purpose)
  if (!provider || !scopes?.length) return NONE

  const argumentDigest = hash('sha256', canonicalJson(call.args))
  const request = { scopes, purpose, actor: visit.actor, service, tool: tool.definition.name, resources }
  const given = await provider({ ...request, argumentDigest, idempotencyKey, signal: scope.signal })
  const values = typeof given === 'object' && given !== null ? Object.values(given) : [undefined]
  if (!values.every((value) => typeof value === 'string')) {
    throw new TypeError('The `credentials` provider must give an object of strings.')
  }
  // A service that echoes a header's token leaves out its scheme.
  visit.secrets.push(...values, ...values.map((value) => value.replace(/^(Bearer|Basic) +/i, '')))
  return Object.freeze({ ...given })
}
