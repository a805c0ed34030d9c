import { sqliteStore } from 'callseal/sqlite'
import { expect, test } from 'vitest'
import { large, setUp, small } from './fixture.js'

test('G10: every commit that holds a record, or counts a flood, asks to be synced', async () => {
  const store = sqliteStore(':memory:')
  const commits = []
  const transact = (tenantId, wanted, decide) =>
    store.transact(tenantId, wanted, (found) => {
      const changes = decide(found)
      if (changes) commits.push(changes)
      return changes
    })
  const { refund, approve } = setUp({ store: { ...store, transact }, limits: { maxRefusalsPerMinute: 1 } })
  await refund(small)
  await approve(await refund(large))
  await refund(large)
  await refund('{')
  const recording = commits.filter(({ audit }) => audit.length > 0)
  expect(new Set(recording.map(({ durable }) => durable))).toEqual(new Set([true]))

  expect(await refund('{')).toMatchObject({ code: 'limit_exceeded' })
  expect(commits.at(-1)).toMatchObject({ audit: [], durable: true })
})
