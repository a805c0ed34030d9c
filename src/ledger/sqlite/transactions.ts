import type { DatabaseSync } from 'node:sqlite'
import type { Store } from '../store.js'
import { inTransaction, whenUnlocked } from './driver.js'
import type { Rows } from './rows.js'

type Request = Parameters<Store['transact']>

/** A `transact` under which all the tenants that arrive in one turn share one SQLite transaction. */
export function sharedTransactions(path: string, database: DatabaseSync, rows: Rows): Store['transact'] {
  let gathering: { requests: Request[]; done: Promise<void> } | undefined

  function commit(requests: readonly Request[]): void {
    inTransaction(database, () => {
      for (const [tenantId, wanted, decide] of requests) {
        const changes = decide(rows.read(tenantId, wanted))
        if (changes) rows.write(tenantId, changes)
      }
    })
  }

  return (...request) => {
    if (!gathering) {
      const requests: Request[] = []
      const done = Promise.resolve().then(() => {
        gathering = undefined
        return whenUnlocked(path, () => commit(requests))
      })
      gathering = { requests, done }
    }
    gathering.requests.push(request)
    return gathering.done
  }
}
