import pg from 'pg'
import { openDatabase } from '../src/ledger/sqlite/driver.js'

export interface LedgerRows {
  readonly audit: { tenant_id: string; body: string; hash: string }[]
  readonly chains: { tenant_id: string; hash: string | null }[]
  readonly operations: { id: string; state: string }[]
  readonly unsettled: { id: string; state: string }[]
  readonly holds: { operation_id: string }[]
  readonly budgets: { body: string }[]
}

const QUERIES: Record<keyof LedgerRows, string> = {
  audit: 'SELECT tenant_id, body, hash FROM audit ORDER BY tenant_id, seq',
  chains: 'SELECT tenant_id, hash FROM chains',
  operations: 'SELECT id, state FROM operations',
  unsettled: "SELECT id, state FROM operations WHERE state IN ('claimed', 'dispatched', 'unknown')",
  holds: "SELECT operation_id FROM tags WHERE tag LIKE 'holds:%'",
  budgets: "SELECT body FROM slots WHERE name LIKE 'budget:%'",
}

/** The ledger's tables, read with plain SQL, so that the checker depends on none of the code that it checks. */
export async function readLedger<Name extends keyof LedgerRows>(
  location: string,
  names = Object.keys(QUERIES) as Name[],
): Promise<Pick<LedgerRows, Name>> {
  const rows: Record<string, unknown[]> = {}
  if (location.startsWith('postgres:')) {
    const client = new pg.Client({ connectionString: location, options: '-c search_path=callseal' })
    await client.connect()
    for (const name of names) rows[name] = (await client.query(QUERIES[name])).rows
    await client.end()
  } else {
    const database = openDatabase(location)
    for (const name of names) rows[name] = database.prepare(QUERIES[name]).all()
    database.close()
  }
  return rows as unknown as LedgerRows
}
