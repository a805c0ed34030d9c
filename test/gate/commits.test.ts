import { setTimeout as sleep } from 'node:timers/promises'
import { sqliteStore } from 'callseal/sqlite'
import { expect, test } from 'vitest'
import { createLatch, large, MINUTE, setUp, small } from './fixture.js'

/** A real store that answers each commit only when `after` is done with it. */
function watched(path, after) {
  const store = sqliteStore(path)
  async function transact(tenantId, wanted, decide) {
    let changes: ReturnType<typeof decide>
    await store.transact(tenantId, wanted, (found) => {
      changes = decide(found)
      return changes
    })
    if (changes) await after(changes)
  }
  return { ...store, transact }
}

test('G10: every commit that holds a record, or counts a flood, asks to be synced', async () => {
  const commits = []
  const store = watched(':memory:', (changes) => commits.push(changes))
  const { refund, approve } = setUp({ store, limits: { maxRefusalsPerMinute: 1 } })
  await refund(small)
  await approve(await refund(large))
  await refund(large)
  await refund('{')
  const recording = commits.filter(({ audit }) => audit.length > 0)
  expect(new Set(recording.map(({ durable }) => durable))).toEqual(new Set([true]))

  expect(await refund('{')).toMatchObject({ code: 'limit_exceeded' })
  expect(commits.at(-1)).toMatchObject({ audit: [], durable: true })
})

test('G6: a worker that hears of its dispatch too late does not start the tool', async () => {
  const store = watched(':memory:', ({ operations }) => operations[0]?.state === 'dispatched' && sleep(1_100))
  const { refund, effects } = setUp({ store, tool: { timeoutMs: 1_000, settleAfterMs: 0 } })
  expect(await refund(small)).toMatchObject({ status: 'failed' })
  expect(effects).toEqual([])
})

test('G7: a call that waits on another instance keeps its turn, until it stops renewing it', async () => {
  const [running, waiting] = [createLatch(), createLatch()]
  const { refund, another, path, clock, effects } = setUp({
    tool: (shop) => ({ execute: (call) => running.wait().then(() => shop.refund(call)) }),
  })
  const first = refund({ ...small, amount: 1 })
  await running.reached
  const store = watched(path, ({ slots }) => slots.some(({ name }) => name.startsWith('turn:')) && waiting.wait())
  const second = another({ store }).refund({ ...small, amount: 2 })
  await waiting.reached
  running.open()
  await first

  const impatient = another({ tool: { timeoutMs: 1_000 } })
  await impatient.expectRefusal(impatient.refund({ ...small, amount: 3 }), 'resource_busy')
  clock.advance(MINUTE)
  await refund({ ...small, amount: 3 })
  waiting.open()
  await second
  expect(effects.map(({ amount }) => amount)).toEqual([1, 3, 2])
})
