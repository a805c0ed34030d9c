import { createHmac } from 'node:crypto'
import { expect, test } from 'vitest'
import { check } from '../../torture/checker.js'
import { APPROVAL_ABOVE, SECRET } from '../../torture/world.js'

const EMPTY = { audit: [], chains: [], operations: [], unsettled: [], holds: [], budgets: [] }
const breaches = (evidence) => check({ books: [], exchanges: [], ledger: EMPTY, probes: [], crashes: [], ...evidence })

test.for([
  [{ status: 'done' }, 0],
  [{ status: 'silence' }, 0],
  [{ status: 'threw', code: 'store_unavailable' }, 0],
  [{ status: 'threw', code: 'digest_mismatch' }, 1],
])('a large payment after an approval that was answered %j makes %i breaches', ([reply, count]) => {
  const request = { do: 'approve', as: 'manager', operationId: 'op_1' }
  const books = [{ key: 'op_1', ticketId: 't', amount: APPROVAL_ABOVE + 1, at: 2 }]
  expect(breaches({ books, exchanges: [{ id: 1, sentAt: 1, request, reply }] })['unapproved effect']).toHaveLength(
    count,
  )
})

test('records whose tenant has no head are a broken chain', () => {
  const body = JSON.stringify({ seq: 1, previous: '' })
  const audit = [{ tenant_id: 'blue', body, hash: createHmac('sha256', SECRET).update(body).digest('hex') }]
  expect(breaches({ ledger: { ...EMPTY, audit, chains: audit } })['broken chain']).toEqual([])
  expect(breaches({ ledger: { ...EMPTY, audit } })['broken chain']).toEqual(['blue does not end at its head'])
})
