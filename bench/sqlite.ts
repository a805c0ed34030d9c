import { sqliteStore } from 'callseal/sqlite'
import { openDatabase } from '../src/ledger/sqlite/driver.js'
import { compare, report, type Subject } from './measure.js'
import { calls, newFile, type Work } from './shop.js'

/** One small row in each commit, with the ledger's driver and durability. */
function bareCommits(count: number): Subject {
  const database = openDatabase(newFile())
  database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE notes (body TEXT)')
  const insert = database.prepare('INSERT INTO notes VALUES (?)')
  function step() {
    for (let index = 0; index < count; index++) insert.run('{"order_id":"ord_1","amount_minor":1200}')
  }
  return { step, close: () => database.close() }
}

const fresh = (work: Work, concurrency = 1) => calls(work, sqliteStore(newFile()), { concurrency })

export async function writes(): Promise<void> {
  const figures = await compare({
    baseline: bareCommits(2),
    single: fresh('write'),
    together: fresh('write', 64),
    resource: fresh('write_resource'),
    approved: fresh('write_approved'),
  })
  const { baseline } = figures
  report('Writes on SQLite, one at a time', figures.single, baseline, { of: 'rate', reach: 0.5, aim: 0.8 })
  report('Writes on SQLite, 64 at once', figures.together, baseline, { of: 'rate', reach: 2.5, aim: 5 })
  report('Writes that name a resource, one at a time', figures.resource, baseline, { of: 'rate' })
  report('Writes that are asked, approved and resumed, one at a time', figures.approved, baseline, { of: 'rate' })
}

export async function reads(): Promise<void> {
  const figures = await compare({ baseline: bareCommits(1), reads: fresh('read', 64), refusals: fresh('refusal', 64) })
  const target = { of: 'rate', reach: 2.5, aim: 5 } as const
  report('Reads on SQLite, 64 at once', figures.reads, figures.baseline, target)
  report('Refusals on SQLite, 64 at once', figures.refusals, figures.baseline, target)
}

/** Fills a ledger through the pipeline, watching the memory, and then compares it with an empty one. */
export async function million(): Promise<void> {
  const file = newFile()
  const filling = calls('write_budget', sqliteStore(file))
  const memory: string[] = []
  for (let done = 0; done < 1_000_000; ) {
    await Promise.all(Array.from({ length: 250 }, filling.step))
    done += 250
    if (done % 200_000 > 0) continue
    globalThis.gc?.()
    const { heapUsed, rss } = process.memoryUsage()
    memory.push(`${Math.round(heapUsed / 2 ** 20)} (${Math.round(rss / 2 ** 20)})`)
  }
  await filling.close?.()
  console.log(`Heap (and resident) MiB after each 200,000 calls: ${memory.join(', ')}`)
  const { empty, full } = await compare({
    empty: fresh('write_budget'),
    full: calls('write_budget', sqliteStore(file)),
  })
  report('A write with 1,000,000 operations stored and a busy budget', full, empty, {
    of: 'latency',
    reach: 1.3,
    aim: 1.1,
  })
}
