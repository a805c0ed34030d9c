import { requireConfirmation } from 'callseal'
import { expect, test } from 'vitest'
import { sqlite } from '../stores.js'
import { rig, tool } from './rig.js'

test('after an untrusted result, writes in that conversation need confirmation unless they opt out', async () => {
  const tools = [
    tool({}),
    tool({ name: 'page', effect: 'read', untrusted: true, resource: () => 'page:1' }),
    tool({ name: 'note', unsafeAfterUntrusted: true }),
  ]
  const { gate, call } = rig(await sqlite.open(), tools)
  await call(1, 'page')
  const held = await call(1)
  expect(held.approval.needs.confirmation).toBe(true)
  expect((await gate.operations.get(held.operationId)).untrusted).toEqual([{ tool: 'page', resources: ['page:1'] }])
  expect([(await call(1, 'note')).status, (await call(2, 'act', 'c_2')).status]).toEqual(['succeeded', 'succeeded'])
})

test('a flood of refusals is limited, and every call is still counted in the audit', async () => {
  const { gate, call, clock, audit } = rig(await sqlite.open(), [], { limits: { maxRefusalsPerMinute: 3 } })
  const codes = []
  for (let n = 0; n < 10; n++) codes.push((await call(n)).code)
  expect(codes).toEqual([...Array(3).fill('unknown_tool'), ...Array(7).fill('limit_exceeded')])
  clock.now += 60_001
  await gate.recover()
  expect((await audit()).map(({ count = 1 }) => count)).toEqual([1, 1, 1, 1, 6])
})

test('the requests that wait for people are limited', async () => {
  const { call } = rig(await sqlite.open(), [tool({ authorize: () => requireConfirmation() })], {
    limits: { maxPendingPerActor: 1 },
  })
  expect([(await call(1)).code, (await call(2)).code]).toEqual(['approval_required', 'limit_exceeded'])
})
