import { describe, expect, it } from 'vitest'
import { PROTECTIONS, type Protection } from '../../torture/protections.js'
import { torture } from '../../torture/run.js'
import { describeUnless } from '../stores.js'
import { findProgram } from './server.js'

async function expectClean(store: 'sqlite' | 'postgres') {
  const { evidence, faults, breaches } = await torture({ store, seed: 1, calls: 600, payments: 100, gap: 80 })
  expect(Object.values(breaches).flat()).toEqual([])
  expect(evidence.books.length).toBeGreaterThanOrEqual(100)
  return faults
}

// They run together, since each spends much of its time waiting for deadlines to pass.
describe.concurrent('A short fault run', { timeout: 480_000 }, () => {
  it('G5, G6, G7, G10: is clean on SQLite', async () => {
    expect(await expectClean('sqlite')).toHaveProperty('worker killed')
  })

  describeUnless(!findProgram('initdb') && 'install PostgreSQL.', 'with a database of its own to crash', () => {
    it('G5, G6, G7, G10: is clean on PostgreSQL', async () => {
      expect(await expectClean('postgres')).toHaveProperty('database crashed')
    })
  })

  it('shows every kind of breach when the protections are removed', async () => {
    const without = Object.keys(PROTECTIONS) as Protection[]
    const { breaches } = await torture({ store: 'sqlite', seed: 1, calls: 600, payments: 400, gap: 300, without })
    const rules = Object.values(PROTECTIONS).flat()
    expect(rules.filter((rule) => breaches[rule].length === 0)).toEqual([])
  })
})
