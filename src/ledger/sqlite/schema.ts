import type { DatabaseSync } from 'node:sqlite'
import { CallsealError } from '../../tool/errors.js'
import { inTransaction, isBusy, LOCK_WAIT_MS } from './driver.js'

/** "CSEL" */
const APPLICATION_ID = 0x4353454c

/** Entry n takes a ledger from format n to n + 1. A released entry is never edited. */
const migrations = [
  `CREATE TABLE chains (
     tenant_id TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL, key_id TEXT NOT NULL
   ) STRICT, WITHOUT ROWID;

   CREATE TABLE audit (
     tenant_id TEXT NOT NULL, seq INTEGER NOT NULL, at INTEGER NOT NULL, trace_id TEXT NOT NULL,
     actor_id TEXT, tool TEXT, status TEXT, code TEXT, body TEXT NOT NULL, hash TEXT NOT NULL,
     PRIMARY KEY (tenant_id, seq)
   ) STRICT;
   CREATE INDEX audit_by_trace ON audit (tenant_id, trace_id, seq);
   CREATE INDEX audit_by_actor ON audit (tenant_id, actor_id, seq);
   CREATE INDEX audit_by_tool ON audit (tenant_id, tool, seq);
   CREATE INDEX audit_by_status ON audit (tenant_id, status, seq) WHERE status IS NOT NULL;
   CREATE INDEX audit_by_code ON audit (tenant_id, code, seq) WHERE code IS NOT NULL;
   CREATE INDEX audit_by_time ON audit (tenant_id, at, seq, status, code);

   CREATE TABLE operations (
     id TEXT PRIMARY KEY, tenant_id TEXT NOT NULL, state TEXT NOT NULL, due_at INTEGER, body TEXT NOT NULL
   ) STRICT;
   CREATE INDEX operations_by_due ON operations (state, due_at, id) WHERE due_at IS NOT NULL;

   CREATE TABLE tags (
     tenant_id TEXT NOT NULL, tag TEXT NOT NULL, operation_id TEXT NOT NULL,
     PRIMARY KEY (tenant_id, tag, operation_id)
   ) STRICT, WITHOUT ROWID;

   CREATE TABLE slots (
     tenant_id TEXT NOT NULL, name TEXT NOT NULL, expires_at INTEGER, body TEXT NOT NULL,
     PRIMARY KEY (tenant_id, name)
   ) STRICT;
   CREATE INDEX slots_by_expiry ON slots (expires_at) WHERE expires_at IS NOT NULL;`,
]

/** Brings a new or older ledger up to date. Leaves a newer one, or another program's database, untouched. */
export function prepareLedger(database: DatabaseSync, path: string): void {
  database.exec(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`)
  const isCurrent = formatOf(database, path) === migrations.length
  enterWalMode(database)
  // secure_delete makes erased arguments leave the file, not only the table.
  database.exec('PRAGMA synchronous = FULL; PRAGMA secure_delete = ON')
  // Keys are hashes, so look-ups land all over their index, whose upper levels outgrow the default 2 MB.
  database.exec('PRAGMA cache_size = -16000')
  if (!isCurrent) {
    inTransaction(database, () => {
      for (const migration of migrations.slice(formatOf(database, path))) database.exec(migration)
      database.exec(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${migrations.length}`)
    })
  }
  database.exec('PRAGMA busy_timeout = 2')
}

function formatOf(database: DatabaseSync, path: string): number {
  const { format, owner, tables } = database
    .prepare(
      `SELECT user_version AS format, application_id AS owner, (SELECT count(*) FROM sqlite_schema) AS tables
       FROM pragma_user_version, pragma_application_id`,
    )
    .get() as { format: number; owner: number; tables: number }
  if (owner !== APPLICATION_ID && tables > 0) {
    throw new CallsealError(
      'unsupported_format',
      `${path} is another program's database. Give the ledger its own file.`,
    )
  }
  if (format > migrations.length) {
    const message = `The ledger at ${path} has format ${format}, and this version reads up to ${migrations.length}. Upgrade Callseal.`
    throw new CallsealError('unsupported_format', message)
  }
  return format
}

// SQLite skips its busy timeout for this one statement, so processes that start together must try again themselves.
function enterWalMode(database: DatabaseSync): void {
  for (const start = performance.now(); ; Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5)) {
    try {
      database.exec('PRAGMA journal_mode = WAL')
      return
    } catch (error) {
      if (!isBusy(error) || performance.now() - start > LOCK_WAIT_MS) throw error
    }
  }
}
