import { fillEmptyLedger } from './postgres/target.js'
import { openSource } from './sqlite/source.js'
import { TABLE_NAMES, type Table } from './tables.js'

/** Bounds memory by size, not by count, since one row may hold megabytes. */
const BATCH_LENGTH = 2 ** 20

export interface CopyOptions {
  /** Leaves the source writable. Two ledgers in use would each run the same approval, and each grant the budget. */
  readonly unsafeKeepSource?: boolean
  readonly onProgress?: (rows: number, total: number) => void
}

/** Moves a SQLite ledger, row for row, into an empty one on PostgreSQL. Returns how many rows each table had. */
export async function copyLedger(path: string, url: string, options: CopyOptions = {}): Promise<Record<Table, number>> {
  const source = openSource(path)
  try {
    const counts = Object.fromEntries(TABLE_NAMES.map((table) => [table, source.count(table)])) as Record<Table, number>
    const total = Object.values(counts).reduce((sum, count) => sum + count)
    let done = 0
    await fillEmptyLedger(url, async (insert) => {
      for (const table of TABLE_NAMES) {
        for (const batch of batchesOf(source.rows(table))) {
          await insert(table, batch)
          done += batch.length
          options.onProgress?.(done, total)
        }
      }
      // Before the target commits, so that a crash between the two never leaves both in use.
      if (!options.unsafeKeepSource) source.retire()
    })
    return counts
  } finally {
    source.close()
  }
}

function* batchesOf(rows: Iterable<object>): Generator<string[]> {
  let batch: string[] = []
  let length = 0
  for (const row of rows) {
    const text = JSON.stringify(row)
    batch.push(text)
    length += text.length
    if (length < BATCH_LENGTH) continue
    yield batch
    batch = []
    length = 0
  }
  if (batch.length > 0) yield batch
}
