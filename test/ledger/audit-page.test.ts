import { createGate } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'

async function openChain(length: number) {
  let now = 0
  const gate = createGate({ service: 'test', tools: [], store: sqliteStore(':memory:'), now: () => now })
  onTestFinished(() => gate.close())
  for (let index = 0; index < length; index++) {
    // The clock steps back now and then.
    now = index % 37 === 0 ? Math.floor(index / 2) : index
    await gate.caller({ actor: { id: `usr_${index % 3}`, tenantId: 't', roles: [] } }).call({ name: 'missing' })
  }
  return gate
}

test('a page by time is the one that filtering every record gives', async () => {
  const gate = await openChain(300)
  const all = await gate.audit.list({ tenantId: 't' })
  const point = fc.integer({ min: 0, max: 320 })
  const parts = { from: point, to: point, after: point, before: point, actorId: fc.constant('usr_1') }
  const paging = { limit: fc.integer({ min: 1, max: 6 }), newestFirst: fc.boolean() }
  const queries = fc.record({ ...parts, ...paging }, { requiredKeys: ['limit'] })
  const agrees = fc.asyncProperty(queries, async (query) => {
    const { from = 0, to = 999, after = 0, before = 999, actorId, limit, newestFirst } = query
    const matching = all
      .filter(({ at, seq }) => at >= from && at < to && seq > after && seq < before)
      .filter((event) => !actorId || event.actorId === actorId)
    const expected = (newestFirst ? matching.reverse() : matching).slice(0, limit)
    expect(await gate.audit.list({ tenantId: 't', ...query })).toEqual(expected)
  })
  await fc.assert(agrees, { seed: 7, numRuns: 500 })
})

test('reading a long chain leaves room for other work', async () => {
  const gate = await openChain(0)
  const callers = Array.from({ length: 1_001 }, (_, index) => ({ id: `usr_${index}`, tenantId: 't', roles: [] }))
  await Promise.all(callers.map((actor) => gate.caller({ actor }).call({ name: 'missing' })))
  const order = []
  for await (const { seq } of gate.audit.export({ tenantId: 't' })) {
    if (seq === 1) setImmediate(() => order.push('other work'))
    if (seq === 1_001) order.push('second page')
  }
  expect(order).toEqual(['other work', 'second page'])
})
