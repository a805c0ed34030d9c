import { createHmac, hash, timingSafeEqual } from 'node:crypto'
import { CallsealError } from '../tool/errors.js'

type Seal = (text: string) => string

/** Seals text with the gate's secret (HMAC-SHA-256), or with plain SHA-256 when there is none. */
export interface Keyring {
  /** Names the secret without revealing it. Empty when there is none. */
  readonly keyId: string
  readonly seal: Seal
  /** The seal of the current or a previous secret. */
  sealOf(keyId: string): Seal | undefined
}

export const MIN_SECRET_LENGTH = 16

function keyOf(secret: string | null): [keyId: string, seal: Seal] {
  if (secret === null) return ['', (text) => hash('sha256', text)]
  if (typeof secret !== 'string' || secret.length < MIN_SECRET_LENGTH) {
    throw new CallsealError(
      'invalid_option',
      `A secret must be random text of at least ${MIN_SECRET_LENGTH} characters.`,
    )
  }
  const seal: Seal = (text) => createHmac('sha256', secret).update(text).digest('hex')
  return [seal('key id').slice(0, 8), seal]
}

export function createKeyring(secret?: string, previous: readonly (string | null)[] = []): Keyring {
  const [keyId, seal] = keyOf(secret ?? null)
  const seals = new Map([...previous.map(keyOf), [keyId, seal]])
  return { keyId, seal, sealOf: (id) => seals.get(id) }
}

export function sameSeal(one: unknown, other: string): boolean {
  if (typeof one !== 'string') return false
  const [left, right] = [Buffer.from(one), Buffer.from(other)]
  return left.length === right.length && timingSafeEqual(left, right)
}
