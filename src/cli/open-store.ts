import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import type { Store } from '../ledger/store.js'
import { CallsealError } from '../tool/errors.js'
import { usageError } from './failure.js'

export const isPostgresUrl = (location: string): boolean => /^postgres(ql)?:\/\//i.test(location)

/** Opens a ledger by path or `postgres://` URL. Without `create`, a mistyped path is an error and leaves no file. */
export async function openStore(location: string, { create = false } = {}): Promise<Store> {
  if (isPostgresUrl(location)) {
    const { postgresStore } = await import('../ledger/postgres/index.js')
    return postgresStore(location)
  }
  // A URL may hold a password, so it is not repeated.
  if (location.includes('://')) throw usageError("A store is a file's path or a postgres:// URL.")
  if (!create && !statSync(location, { throwIfNoEntry: false })?.size) {
    const advice = 'Check the path. A gateway or an application creates its ledger when it first starts.'
    throw new CallsealError('store_unavailable', `There is no ledger at ${resolve(location)}. ${advice}`)
  }
  const { sqliteStore } = await import('../ledger/sqlite/index.js')
  return sqliteStore(location)
}
