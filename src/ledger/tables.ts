/** The tables and columns that both stores have. */
export const TABLES = {
  chains: 'tenant_id, seq, hash, key_id',
  operations: 'id, tenant_id, state, due_at, body',
  tags: 'tenant_id, tag, operation_id',
  slots: 'tenant_id, name, expires_at, body',
  audit: 'tenant_id, seq, at, trace_id, actor_id, tool, status, code, body, hash',
} as const

export type Table = keyof typeof TABLES

export const TABLE_NAMES = Object.keys(TABLES) as Table[]
