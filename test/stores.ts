import { randomUUID } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Store } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import pg from 'pg'
import { describe, inject, it, onTestFinished } from 'vitest'
import { openDatabase } from '../src/ledger/sqlite/driver.js'
import { openStore } from './open-store.js'
import { findProgram } from './postgres/server.js'

/** Call its methods inside a test; what they make is removed when that test ends. */
export interface StoreKind {
  readonly name: 'SQLite' | 'PostgreSQL'
  /** A new, empty ledger: a path or a URL, which any process can pass to `openStore` and a manifest can name. */
  location(): Promise<string>
  /** A store at `location`, or at a new one. */
  open(location?: string): Promise<Store>
  /** Runs one statement behind the ledger's back. Both stores have the tables chains, audit, operations, tags, slots. */
  sql(location: string, statement: string): Promise<Record<string, unknown>[]>
}

function closedAfterTest(store: Store): Store {
  onTestFinished(() => store.close())
  return store
}

export const sqlite: StoreKind = {
  name: 'SQLite',
  async location() {
    const folder = mkdtempSync(join(tmpdir(), 'callseal-'))
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
    return join(folder, 'ledger.db')
  },
  open: async (location) => closedAfterTest(sqliteStore(location ?? (await sqlite.location()))),
  async sql(location, statement) {
    const database = openDatabase(location)
    try {
      database.exec('PRAGMA busy_timeout = 10000')
      return database.prepare(statement).all()
    } finally {
      database.close()
    }
  },
}

export const postgres: StoreKind = {
  name: 'PostgreSQL',
  async location() {
    const url = new URL(await serverUrl())
    const schema = `test_${randomUUID().replaceAll('-', '')}`
    url.searchParams.set('schema', schema)
    // The run's own server is thrown away whole.
    if (process.env.CALLSEAL_TEST_POSTGRES_URL) {
      onTestFinished(async () => void (await postgres.sql(url.href, `DROP SCHEMA IF EXISTS ${schema} CASCADE`)))
    }
    return url.href
  },
  open: async (location) => closedAfterTest(openStore(location ?? (await postgres.location()))),
  async sql(location, statement) {
    const client = new pg.Client(location)
    client.setTypeParser(pg.types.builtins.INT8, Number)
    await client.connect()
    try {
      await client.query(`SET search_path = ${new URL(location).searchParams.get('schema') ?? 'callseal'}`)
      return (await client.query(statement)).rows
    } finally {
      await client.end()
    }
  },
}

async function serverUrl(): Promise<string> {
  if (process.env.CALLSEAL_TEST_POSTGRES_URL) return process.env.CALLSEAL_TEST_POSTGRES_URL
  const response = await fetch(inject('postgresStarter'))
  if (!response.ok) throw new Error(await response.text())
  return response.text()
}

/** A `describe` that says what is `missing` and is skipped, or fails if CALLSEAL_NO_SKIPS is set. */
export function describeUnless(missing: string | false, title: string, suite: () => void): void {
  if (!missing) return void describe(title, suite)
  if (!process.env.CALLSEAL_NO_SKIPS) {
    process.stderr.write(`Skipped "${title}": ${missing}\n`)
    return void describe.skip(title, suite)
  }
  it(title, () => {
    throw new Error(missing)
  })
}

export function describePostgres(title: string, suite: () => void): void {
  const isAtHand = process.env.CALLSEAL_TEST_POSTGRES_URL || findProgram('initdb')
  describeUnless(!isAtHand && 'install PostgreSQL, or set CALLSEAL_TEST_POSTGRES_URL.', title, suite)
}

/** Declares `suite` once for each store. */
export function describeStores(title: string, suite: (kind: StoreKind) => void): void {
  describe(`${title} on SQLite`, () => suite(sqlite))
  describePostgres(`${title} on PostgreSQL`, () => suite(postgres))
}
