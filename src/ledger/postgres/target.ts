import { CallsealError } from '../../tool/errors.js'
import { TABLE_NAMES, TABLES, type Table } from '../tables.js'
import { unavailable, withConnection } from './connections.js'
import { DEFAULT_SCHEMA, openPool } from './pool.js'
import { prepareLedger, quotedSchema } from './schema.js'

/** Far longer than a call may wait, since nobody else is using the ledger yet. */
const ANSWER_WAIT_MS = 300_000

/** Adds rows, each given as JSON text. */
export type Insert = (table: Table, rows: readonly string[]) => Promise<unknown>

/** Lets `fill` write an empty ledger in one transaction, so that no instance ever sees half of it. */
export async function fillEmptyLedger(url: string, fill: (insert: Insert) => Promise<void>): Promise<void> {
  const { pool, schema: name = DEFAULT_SCHEMA } = openPool(url)
  const schema = quotedSchema(name)
  try {
    await withConnection(
      pool,
      async (run) => {
        await prepareLedger(run, schema)
        // Every write to a ledger touches `chains`.
        const anyTenant = `SELECT FROM ${schema}.chains LIMIT 1`
        const refuseIf = (tenants: unknown[]) => {
          if (tenants.length === 0) return
          const message = `The schema ${schema} holds a ledger already, and two cannot be merged. Nothing was copied.`
          throw new CallsealError('invalid_option', message)
        }
        // Asked first with no lock, so that a mistaken target's own instances are not held up.
        refuseIf(await run(anyTenant))
        refuseIf(
          await run(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;
                     LOCK ${schema}.chains IN EXCLUSIVE MODE; ${anyTenant}`),
        )
        await fill((table, rows) =>
          run(
            `INSERT INTO ${schema}.${table} (${TABLES[table]})
             SELECT ${TABLES[table]} FROM json_populate_recordset(NULL::${schema}.${table}, $1)`,
            [`[${rows.join(',')}]`],
          ),
        )
        // A tenant with no records yet still needs its row, or the ledger would pass for empty.
        await run(`INSERT INTO ${schema}.chains (tenant_id)
                   SELECT tenant_id FROM ${schema}.operations UNION SELECT tenant_id FROM ${schema}.slots
                   ON CONFLICT DO NOTHING;
                   ANALYZE ${TABLE_NAMES.map((table) => `${schema}.${table}`).join(', ')}; COMMIT`)
      },
      ANSWER_WAIT_MS,
    )
  } catch (error) {
    throw unavailable(error)
  } finally {
    await pool.end()
  }
}
