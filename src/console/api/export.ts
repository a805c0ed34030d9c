import { makeVisible } from '../../envelope/visible.js'
import type { AuditEvent } from '../../ledger/audit-event.js'
import { signerOf } from './signer.js'

const CHUNK_LENGTH = 2 ** 16

const COLUMNS: Record<string, (event: AuditEvent) => unknown> = {
  seq: ({ seq }) => seq,
  time: ({ at }) => new Date(at).toISOString(),
  type: ({ type }) => type,
  status: ({ status }) => status,
  code: ({ code }) => code,
  service: ({ service }) => service,
  actor: ({ actorId }) => actorId,
  tool: ({ tool, requestedTool }) => tool ?? requestedTool,
  by: signerOf,
  summary: ({ summary }) => summary,
  reason: ({ reason }) => reason,
  resources: ({ resources }) => resources && JSON.stringify(resources),
  arguments: (event) => JSON.stringify(event.arguments),
  operation: ({ operationId }) => operationId,
  trace: ({ traceId }) => traceId,
  hash: ({ hash }) => hash,
}

/**
 * A spreadsheet runs a cell that starts with one of these signs, quoted or not. Where the list separator is a
 * semicolon, a cell also starts after each of those.
 */
const FORMULA_START = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g

const cellOf = (value: unknown) =>
  `"${makeVisible(String(value ?? ''))
    .replace(FORMULA_START, "$1'")
    .replaceAll('"', '""')}"`

const rowOf = (cells: unknown[]) => `${cells.map(cellOf).join(',')}\r\n`

export const FORMATS = {
  jsonl: { type: 'application/x-ndjson', head: '', line: (event: AuditEvent) => `${JSON.stringify(event)}\n` },
  csv: {
    type: 'text/csv; charset=utf-8',
    // Without the byte order mark, Excel reads the file in the machine's legacy encoding.
    head: `\ufeff${rowOf(Object.keys(COLUMNS))}`,
    line: (event: AuditEvent) => rowOf(Object.values(COLUMNS).map((read) => read(event))),
  },
}

/** The events as a file, read only as fast as it is downloaded. */
export async function* fileOf(events: AsyncIterable<AuditEvent>, format: keyof typeof FORMATS) {
  let chunk = FORMATS[format].head
  for await (const event of events) {
    chunk += FORMATS[format].line(event)
    if (chunk.length < CHUNK_LENGTH) continue
    yield Buffer.from(chunk)
    chunk = ''
  }
  yield Buffer.from(chunk)
}
