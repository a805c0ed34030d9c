import { expect, it } from 'vitest'
import { PROTECTIONS, type Protection } from '../../torture/protections.js'
import { isCall, torture } from '../../torture/run.js'
import { describeUnless } from '../stores.js'
import { findProgram } from './server.js'

async function expectClean(store: 'sqlite' | 'postgres') {
  const { evidence, faults, breaches } = await torture({ store, seed: 1, calls: 800, gap: 60 })
  expect(Object.values(breaches).flat()).toEqual([])
  expect(evidence.exchanges.filter(isCall).length).toBeGreaterThanOrEqual(800)
  expect(evidence.books.length).toBeGreaterThan(0)
  return faults
}

// They run together, since each spends most of its time waiting for deadlines to pass.
it.concurrent('G5, G6, G7, G10: a short fault run on SQLite is clean', async () => {
  expect(await expectClean('sqlite')).toHaveProperty('worker killed')
})

it.concurrent('the checker finds every kind of breach when the protections are removed', async () => {
  const without = Object.keys(PROTECTIONS) as Protection[]
  const { breaches } = await torture({ store: 'sqlite', seed: 1, calls: 800, gap: 200, without })
  expect(
    Object.values(PROTECTIONS)
      .flat()
      .filter((rule) => breaches[rule].length === 0),
  ).toEqual([])
})

describeUnless(!findProgram('initdb') && 'install PostgreSQL.', 'With a database of its own to crash', () => {
  it.concurrent('G5, G6, G7, G10: a short fault run on PostgreSQL is clean', async () => {
    expect(await expectClean('postgres')).toHaveProperty('database crashed')
  })
})
