import { CallsealError } from '../../tool/errors.js'
import type { Run } from './connections.js'
import { routines } from './routines.js'

/** Byte order, as in SQLite, whatever the database's locale. */
const NAME = 'text COLLATE "C"'

/** Entry n takes a ledger from format n to n + 1. A released entry is never edited. */
const migrations = [
  // A version is random, not counted: a crash may lose an unsynced commit, and its number would then come again.
  (schema: string) => `
    CREATE TABLE ${schema}.ledger_format AS SELECT 0::bigint AS format;

    CREATE TABLE ${schema}.chains (
      tenant_id ${NAME} PRIMARY KEY, seq bigint, hash text, key_id text, version uuid NOT NULL DEFAULT gen_random_uuid()
    ) WITH (fillfactor = 50);

    CREATE TABLE ${schema}.audit (
      tenant_id ${NAME} NOT NULL, seq bigint NOT NULL, at bigint NOT NULL, trace_id ${NAME} NOT NULL,
      actor_id ${NAME}, tool ${NAME}, status ${NAME}, code ${NAME}, body text NOT NULL, hash text NOT NULL,
      PRIMARY KEY (tenant_id, seq)
    );
    CREATE INDEX audit_by_trace ON ${schema}.audit (tenant_id, trace_id, seq);
    CREATE INDEX audit_by_actor ON ${schema}.audit (tenant_id, actor_id, seq);
    CREATE INDEX audit_by_tool ON ${schema}.audit (tenant_id, tool, seq);
    CREATE INDEX audit_by_status ON ${schema}.audit (tenant_id, status, seq) WHERE status IS NOT NULL;
    CREATE INDEX audit_by_code ON ${schema}.audit (tenant_id, code, seq) WHERE code IS NOT NULL;
    CREATE INDEX audit_by_time ON ${schema}.audit (tenant_id, at) INCLUDE (status, code);

    CREATE TABLE ${schema}.operations (
      id ${NAME} PRIMARY KEY, tenant_id ${NAME} NOT NULL, state ${NAME} NOT NULL, due_at bigint, body text NOT NULL
    );
    CREATE INDEX operations_by_due ON ${schema}.operations (state, due_at, id) WHERE due_at IS NOT NULL;

    CREATE TABLE ${schema}.tags (
      tenant_id ${NAME}, tag ${NAME}, operation_id ${NAME}, PRIMARY KEY (tenant_id, tag, operation_id)
    );

    CREATE TABLE ${schema}.slots (
      tenant_id ${NAME}, name ${NAME}, expires_at bigint, body text NOT NULL, PRIMARY KEY (tenant_id, name)
    );
    CREATE INDEX slots_by_expiry ON ${schema}.slots (expires_at) WHERE expires_at IS NOT NULL;
    ${routines(schema)}`,
]

/** The schema's name, quoted for SQL. */
export function quotedSchema(name: string): string {
  if (/^[a-z_][a-z0-9_]{0,62}$/.test(name)) return `"${name}"`
  const rule = 'up to 63 lower-case letters, digits and underscores, with no digit first'
  throw new CallsealError('invalid_option', `The schema ${JSON.stringify(name)} must be named with ${rule}.`)
}

/** Brings a new or older ledger up to date. Leaves a newer one, or another program's schema, untouched. */
export async function prepareLedger(run: Run, schema: string): Promise<void> {
  // A ledger that is up to date needs no lock, and no right to create anything.
  if ((await inspect(run, schema)).format === migrations.length) return
  await run(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s';
             SELECT pg_advisory_xact_lock(hashtextextended('${schema}', 0))`)
  const { exists, format } = await inspect(run, schema)
  const steps = migrations.slice(format).map((migration) => migration(schema))
  await run(`${exists ? '' : `CREATE SCHEMA ${schema};`} ${steps.join(';')};
             UPDATE ${schema}.ledger_format SET format = ${migrations.length}; COMMIT`)
}

async function inspect(run: Run, schema: string): Promise<{ exists: boolean; format: number }> {
  const [found] = await run<{ encoding: string; schemas: number; tables: number; ours: number }>(
    `SELECT current_setting('server_encoding') AS encoding, count(n.oid) AS schemas, count(c.oid) AS tables,
       count(*) FILTER (WHERE relname = 'ledger_format') AS ours
     FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid WHERE nspname = '${schema.slice(1, -1)}'`,
  )
  if (found?.encoding !== 'UTF8') throw unsupported(`The ledger needs a UTF8 database, and this is ${found?.encoding}.`)
  if (found.tables === 0) return { exists: found.schemas > 0, format: 0 }
  if (found.ours === 0) throw unsupported(`The schema ${schema} is another program's. Give the ledger its own.`)

  const [{ format } = { format: 0 }] = await run<{ format: number }>(`SELECT format FROM ${schema}.ledger_format`)
  if (format <= migrations.length) return { exists: true, format }
  throw unsupported(
    `The ledger in schema ${schema} has format ${format}, and this version reads up to ${migrations.length}. Upgrade Callseal.`,
  )
}

const unsupported = (message: string) => new CallsealError('unsupported_format', message)
