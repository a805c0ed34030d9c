import { hash, randomUUID } from 'node:crypto'

let lastTime = 0
let counter = 0

/** 32 hex digits, which makes a W3C trace id. Time comes first, so that new rows sit together in an index. */
export function newId(): string {
  const time = Date.now()
  counter = time === lastTime ? (counter + 1) % 0x1000 : 0
  lastTime = time
  const random = randomUUID()
  const order = time.toString(16).padStart(11, '0') + counter.toString(16).padStart(3, '0')
  return order + random.slice(0, 6) + random.slice(24)
}

export const newOperationId = (): string => `op_${newId()}`

export const isOperationId = (value: unknown): value is string =>
  typeof value === 'string' && /^op_[0-9a-f]{32}$/.test(value)

/** A short name for a list of values, the same only for the same list, and safe in any database. */
export const nameOf = (...parts: readonly (string | undefined)[]): string =>
  hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 32)
