import { createRequire } from 'node:module'
import type { DatabaseSync } from 'node:sqlite'
import { setTimeout as sleep } from 'node:timers/promises'
import { CallsealError, describeError } from '../../tool/errors.js'

/** How long to wait for another process to let go of the file. */
export const LOCK_WAIT_MS = 10_000

export function openDatabase(path: string): DatabaseSync {
  // Node 20 has no built-in SQLite; the optional package has the same API.
  const sqlite: typeof import('node:sqlite') =
    process.getBuiltinModule('node:sqlite') ?? createRequire(import.meta.url)('@photostructure/sqlite')
  return new sqlite.DatabaseSync(path)
}

export const isBusy = (error: unknown): boolean => /database is locked/.test(describeError(error))

export function unavailable(path: string, cause: unknown): CallsealError {
  if (cause instanceof CallsealError) return cause
  return new CallsealError('store_unavailable', `The ledger at ${path} cannot be used: ${describeError(cause)}`, {
    cause,
  })
}

/** Waits for the lock here, since SQLite's own long wait would stop the event loop. */
export async function whenUnlocked<Value>(path: string, work: () => Value): Promise<Value> {
  for (const start = performance.now(); ; await sleep(1 + Math.random() * 3)) {
    try {
      return work()
    } catch (error) {
      if (!isBusy(error) || performance.now() - start > LOCK_WAIT_MS) throw unavailable(path, error)
    }
  }
}

export function inTransaction(database: DatabaseSync, work: () => void): void {
  database.exec('BEGIN IMMEDIATE')
  try {
    work()
    database.exec('COMMIT')
  } catch (error) {
    try {
      database.exec('ROLLBACK')
    } catch {
      // A full disk has rolled it back already, and the first error is the one to report.
    }
    throw error
  }
}
