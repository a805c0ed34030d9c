import { allow, deny, requireConfirmation } from 'callseal'
import { expect, test, vi } from 'vitest'
import { sqlite } from '../stores.js'
import { actor, rig, tool } from './rig.js'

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

test('G10: `clearUntrusted` frees new writes in its own conversation only, on the record', async () => {
  const tools = [tool({}), tool({ name: 'page', effect: 'read', untrusted: true })]
  const { gate, call, audit } = rig(await sqlite.open(), tools)
  await Promise.all([call(1, 'page'), call(1, 'page', 'c_2')])
  const held = await call(1)
  await gate.caller({ actor, conversationId: 'c_1' }).clearUntrusted()
  expect((await audit()).at(-1)).toMatchObject({ type: 'untrusted_cleared', actorId: actor.id, conversationId: 'c_1' })

  expect((await call(2)).status).toBe('succeeded')
  expect((await call(3, 'act', 'c_2')).status).toBe('pending')
  // The untrusted text may have shaped a call that was proposed before.
  expect(await call(1)).toMatchObject({ status: 'pending', operationId: held.operationId })
  await call(2, 'page')
  expect((await call(4)).status).toBe('pending')
})

test('G5, G10: a flood of repeats of a waiting call is counted, and the request can still be approved and run', async () => {
  let runs = 0
  const waiting = tool({ authorize: () => requireConfirmation(), execute: () => ({ text: String(++runs) }) })
  const { gate, call, clock, audit } = rig(await sqlite.open(), [waiting], { limits: { maxRefusalsPerMinute: 3 } })
  const outcomes = []
  for (let sent = 0; sent < 10; sent++) outcomes.push(await call(1))
  expect(outcomes.map(({ code }) => code)).toEqual([
    ...Array(3).fill('approval_required'),
    ...Array(7).fill('limit_exceeded'),
  ])
  for (const turnedAway of outcomes.slice(3))
    expect(turnedAway).toMatchObject({
      retryAt: clock.now + 60_000,
      message: expect.stringMatching(/still pending/),
    })
  const counted = (await audit()).map(({ type, count = 1 }) => `${count} ${type}`)
  expect(counted).toEqual(['1 requested', '1 repeated', '1 repeated', '1 flood', '6 flood'])
  expect(runs).toBe(0)

  const [{ operationId, approval }] = outcomes
  await gate.approve(operationId, { approver: actor, digest: approval.digest })
  expect(await call(1)).toMatchObject({ status: 'succeeded', operationId, output: { text: '1' } })
})

test.for(['write', 'read'])(
  'G4: a %s is decided again when another gate has marked the conversation',
  async (effect) => {
    const location = await sqlite.location()
    const reader = rig(await sqlite.open(location), [tool({ name: 'page', effect: 'read', untrusted: true })])
    const authorize = ({ conversation }) => (conversation.untrusted.length > 0 ? deny('Not after a page.') : allow())
    const execute = vi.fn(() => ({}))
    const { call, audit } = rig(await sqlite.open(location), [tool({ effect, authorize, execute })])
    await reader.call(1, 'page')
    expect((await call(1)).code).toBe('denied')
    expect(execute).not.toHaveBeenCalled()
    expect((await audit()).at(-1)).toMatchObject({ type: 'refused', code: 'denied' })
  },
)

test('a reviewer sees each untrusted source once, the latest last', async () => {
  const page = tool({ name: 'page', effect: 'read', untrusted: true, resource: ({ args }) => `page:${args.n}` })
  const { gate, call } = rig(await sqlite.open(), [tool({}), page])
  for (const n of [1, 2, 1]) await call(n, 'page')
  const { untrusted } = await gate.operations.get((await call(1)).operationId)
  expect(untrusted.flatMap(({ resources }) => resources)).toEqual(['page:2', 'page:1'])
})

test('G10: the count of a flood is recorded when the actor comes back after it', async () => {
  const location = await sqlite.location()
  const { call, clock } = rig(await sqlite.open(location), [], { limits: { maxRefusalsPerMinute: 1 } })
  for (let n = 0; n < 5; n++) await call(n)
  clock.now += 60_000
  expect((await call(5)).code).toBe('unknown_tool')
  const records = await rig(await sqlite.open(location), []).audit()
  expect(records.map(({ type, count = 1 }) => `${count} ${type}`)).toEqual([
    '1 refused',
    '1 flood',
    '3 flood',
    '1 refused',
  ])
})

test('G5: an untrusted result that is replayed marks the conversation that reads it', async () => {
  const { gate, call } = rig(await sqlite.open(), [tool({}), tool({ name: 'import', untrusted: true })])
  const send = (conversationId) =>
    gate.caller({ actor, conversationId }).call({ name: 'import', arguments: { n: 1 } }, { idempotencyKey: 'k' })
  await send('c_1')
  expect((await send('c_2')).replayed).toBe(true)
  expect((await call(1, 'act', 'c_2')).code).toBe('approval_required')
})
