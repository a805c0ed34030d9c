import { unavailable, withConnection } from './connections.js'
import { DEFAULT_SCHEMA, openPool } from './pool.js'
import { quotedSchema } from './schema.js'

/** Looks without creating one, as a store would on first use. */
export async function hasLedger(url: string): Promise<boolean> {
  const { pool, schema = DEFAULT_SCHEMA } = openPool(url)
  try {
    const table = `${quotedSchema(schema)}.ledger_format`
    const sql = 'SELECT 1 WHERE to_regclass($1) IS NOT NULL'
    return (await withConnection(pool, (run) => run(sql, [table]))).length > 0
  } catch (error) {
    throw unavailable(error)
  } finally {
    await pool.end()
  }
}
