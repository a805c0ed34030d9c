import type { AuditRowQuery } from './store.js'

const conditions = {
  traceId: 'trace_id =',
  actorId: 'actor_id =',
  tool: 'tool =',
  status: 'status =',
  code: 'code =',
  from: 'at >=',
  to: 'at <',
  after: 'seq >',
  before: 'seq <',
} as const

/** The clauses of an audit look-up, which both SQL dialects share. Every value is a numbered parameter. */
export function auditClauses(query: AuditRowQuery, marker: '?' | '$'): { sql: string; values: (string | number)[] } {
  const values: (string | number)[] = [query.tenantId]
  let sql = `WHERE tenant_id = ${marker}1`
  for (const [key, condition] of Object.entries(conditions)) {
    const value = query[key as keyof typeof conditions]
    if (value !== undefined) sql += ` AND ${condition} ${marker}${values.push(value)}`
  }
  sql += ` ORDER BY seq ${query.newestFirst ? 'DESC' : 'ASC'} LIMIT ${marker}${values.push(query.limit)}`
  return { sql, values }
}
