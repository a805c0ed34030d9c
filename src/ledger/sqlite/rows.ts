import type { DatabaseSync, SQLInputValue, StatementSync } from 'node:sqlite'
import type { ChainHead, Changes, Found, OperationRow, SlotRow, Wanted } from '../store.js'

export const OPERATION = 'SELECT id, operations.tenant_id AS tenantId, state, due_at AS dueAt, body FROM operations'
export const TAGGED = `${OPERATION} JOIN tags ON id = operation_id WHERE tags.tenant_id = ? AND tag = ?`

/** Reads and writes the ledger's rows, preparing each statement once. */
export class Rows {
  readonly #statements = new Map<string, StatementSync>()

  constructor(private readonly database: DatabaseSync) {}

  all<Row>(sql: string, ...values: SQLInputValue[]): Row[] {
    return this.#prepared(sql).all(...values) as Row[]
  }

  run(sql: string, ...values: SQLInputValue[]): void {
    this.#prepared(sql).run(...values)
  }

  read(tenantId: string, { operations, tags, slots }: Wanted): Found {
    const slot = 'SELECT name, expires_at AS expiresAt, body FROM slots WHERE tenant_id = ? AND name = ?'
    return {
      head: this.all<ChainHead>('SELECT seq, hash, key_id AS keyId FROM chains WHERE tenant_id = ?', tenantId)[0],
      operations: [
        ...operations.flatMap((id) =>
          this.all<OperationRow>(`${OPERATION} WHERE id = ? AND tenant_id = ?`, id, tenantId),
        ),
        ...tags.flatMap((tag) => this.all<OperationRow>(TAGGED, tenantId, tag)),
      ],
      slots: slots.flatMap((name) => this.all<SlotRow>(slot, tenantId, name)),
    }
  }

  write(tenantId: string, { head, ...changes }: Changes): void {
    if (head) this.run('INSERT OR REPLACE INTO chains VALUES (?, ?, ?, ?)', tenantId, head.seq, head.hash, head.keyId)
    for (const { seq, at, traceId, actorId, tool, status, code, body, hash } of changes.audit) {
      const values = [tenantId, seq, at, traceId, actorId, tool, status, code, body, hash]
      this.run('INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)', ...values)
    }
    for (const { id, state, dueAt, body } of changes.operations) {
      const sql = `INSERT INTO operations VALUES (?, ?, ?, ?, ?) ON CONFLICT (id)
                   DO UPDATE SET state = excluded.state, due_at = excluded.due_at, body = excluded.body`
      this.run(sql, id, tenantId, state, dueAt, body)
    }
    for (const { tag, operationId } of changes.removedTags) {
      this.run('DELETE FROM tags WHERE tenant_id = ? AND tag = ? AND operation_id = ?', tenantId, tag, operationId)
    }
    for (const { tag, operationId } of changes.addedTags) {
      this.run('INSERT OR IGNORE INTO tags VALUES (?, ?, ?)', tenantId, tag, operationId)
    }
    for (const { name, expiresAt, body } of changes.slots) {
      const sql = `INSERT INTO slots VALUES (?, ?, ?, ?) ON CONFLICT (tenant_id, name)
                   DO UPDATE SET expires_at = excluded.expires_at, body = excluded.body`
      this.run(sql, tenantId, name, expiresAt, body)
    }
    for (const name of changes.removedSlots)
      this.run('DELETE FROM slots WHERE tenant_id = ? AND name = ?', tenantId, name)
  }

  #prepared(sql: string): StatementSync {
    const statement = this.#statements.get(sql) ?? this.database.prepare(sql)
    this.#statements.set(sql, statement)
    return statement
  }
}
