import pg from 'pg'
import { CallsealError } from '../../tool/errors.js'
import { ANSWER_WAIT_MS } from './connections.js'

export const DEFAULT_SCHEMA = 'callseal'

/** A pool for the URL, and the schema that its `schema` parameter names. */
export function openPool(url: string): { pool: pg.Pool; schema: string | undefined } {
  if (!/^postgres(ql)?:\/\//.test(url)) {
    throw new CallsealError('invalid_option', 'A PostgreSQL URL starts with postgres:// or postgresql://.')
  }
  const pool = new pg.Pool({
    connectionString: url,
    fallback_application_name: 'callseal',
    connectionTimeoutMillis: ANSWER_WAIT_MS,
    keepAlive: true,
    allowExitOnIdle: true,
  })
  // An idle connection that breaks has left the pool already; unheard, its error would end the process.
  pool.on('error', () => {})
  return { pool, schema: new URLSearchParams(/\?([^#]*)/.exec(url)?.[1]).get('schema') ?? undefined }
}
