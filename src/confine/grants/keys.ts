import { createPrivateKey, createPublicKey, createSecretKey, KeyObject } from 'node:crypto'
import { CallsealError } from '../../tool/errors.js'

/** A key with the one algorithm that it may be used with; a token's own header never chooses. */
export interface GrantKey {
  readonly key: KeyObject
  readonly algorithm: string
}

const algorithms = new Map([
  ['ed25519', 'EdDSA'],
  ['prime256v1', 'ES256'],
  ['secp384r1', 'ES384'],
  ['secp521r1', 'ES512'],
  ['rsa', 'RS256'],
])

export const invalidOption = (message: string) => new CallsealError('invalid_option', message)

export function readSecret(secret: string | Uint8Array): GrantKey {
  const bytes = typeof secret === 'string' || secret instanceof Uint8Array ? Buffer.from(secret) : Buffer.alloc(0)
  if (bytes.length < 32) throw invalidOption('secret must be at least 32 bytes long.')
  // As a secret, a public key would let anyone sign.
  if (bytes.includes('-----BEGIN')) throw invalidOption('secret holds a PEM key: pass it as privateKey or publicKey.')
  return { key: createSecretKey(bytes), algorithm: 'HS256' }
}

export function readKey(given: string | KeyObject, type: 'private' | 'public'): GrantKey {
  const unusable = invalidOption(
    `${type}Key must be a ${type} key, as PEM text or a KeyObject: Ed25519, P-256, P-384, P-521, or RSA of 2048 bits or more.`,
  )
  let key: KeyObject
  try {
    key = given instanceof KeyObject ? given : (type === 'private' ? createPrivateKey : createPublicKey)(given)
  } catch {
    throw unusable
  }
  const { namedCurve, modulusLength = Number.POSITIVE_INFINITY } = key.asymmetricKeyDetails ?? {}
  const algorithm = algorithms.get(namedCurve ?? key.asymmetricKeyType ?? '')
  if (key.type !== type || !algorithm || modulusLength < 2048) throw unusable
  return { key, algorithm }
}
