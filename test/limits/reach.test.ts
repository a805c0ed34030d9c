import { dirname } from 'node:path'
import { requireConfirmation } from 'callseal'
import { expect, test, vi } from 'vitest'
import { pretendInternet } from '../confine/loopback.js'
import { createLatch } from '../gate/fixture.js'
import { sqlite } from '../stores.js'
import { actor, rig, tool } from './rig.js'

test.for([
  ['GET', 'failed'],
  ['POST', 'unknown'],
])('G8: a network refusal after a %s is audited, and leaves the write %s', async ([method, status]) => {
  const [declared, other] = [await pretendInternet(), await pretendInternet()]
  const origin = `http://127.0.0.1:${declared.port}`
  const execute = ({ fetch }) => fetch(origin, { method }).then(() => fetch(`http://127.0.0.1:${other.port}`))
  const { call, audit } = rig(await sqlite.open(), [tool({ network: { origins: [origin] }, execute })])
  expect([(await call(1)).status, other.requests]).toEqual([status, []])
  expect((await audit()).at(-1)).toMatchObject({ status, confined: [{ cause: 'origin_not_allowed' }] })
})

test('G8: a write to a read-only root fails, and is audited', async () => {
  const files = { root: dirname(await sqlite.location()) }
  const { call, audit } = rig(await sqlite.open(), [tool({ files, execute: (run) => run.files.writeFile('a', 'b') })])
  expect((await call(1)).status).toBe('failed')
  expect((await audit()).at(-1)).toMatchObject({ confined: [{ cause: 'read_only' }] })
})

test('G8: `load` gets read scopes, and write scopes are asked for only after approval', async () => {
  const asked = []
  const credentials = ({ purpose, scopes }) => ({ token: `token_${asked.push(`${purpose} ${scopes}`)}` })
  const definition = { scopes: { read: ['r'], write: ['w'] }, load: () => ({}), authorize: () => requireConfirmation() }
  const { gate, call } = rig(await sqlite.open(), [tool(definition)], { credentials })
  const { operationId, approval } = await call(1)
  await gate.approve(operationId, { approver: actor, digest: approval.digest })
  expect(new Set(asked)).toEqual(new Set(['load r']))
  await call(1)
  expect(asked.filter((request) => request !== 'load r')).toEqual(['execute r,w'])
})

test('G8: a credential appears in no result, error or audit record', async () => {
  const execute = ({ args, credentials: { token } }) => (args.n ? { text: token } : Promise.reject(new Error(token)))
  const credentials = () => ({ token: 'sk_test_0123456789' })
  const { call, audit } = rig(await sqlite.open(), [tool({ scopes: { write: ['w'] }, execute })], { credentials })
  const outcomes = [await call(1), await call(0)]
  expect(outcomes.map(({ status }) => status)).toEqual(['succeeded', 'unknown'])
  expect(JSON.stringify([outcomes, await audit()])).not.toContain('sk_test')
})

test('G8: `reconcile` gets only the read scopes, and its credential is in no result or record', async () => {
  const asked = []
  const credentials = ({ purpose, scopes, idempotencyKey }) => {
    asked.push({ purpose, scopes, idempotencyKey })
    return { authorization: `Bearer sk_for_${purpose}` }
  }
  const definition = {
    scopes: { read: ['r'], write: ['w'] },
    execute: () => Promise.reject(new Error('Connection reset.')),
    reconcile: ({ credentials }) => ({ status: 'succeeded', output: { text: credentials.authorization.slice(7) } }),
  }
  const { call, audit } = rig(await sqlite.open(), [tool(definition)], { credentials })
  const { operationId } = await call(1)
  const outcome = await call(1)
  expect(asked).toEqual([
    { purpose: 'execute', scopes: ['r', 'w'], idempotencyKey: operationId },
    { purpose: 'reconcile', scopes: ['r'], idempotencyKey: operationId },
  ])
  expect(outcome).toMatchObject({ status: 'succeeded', output: { text: '[credential]' } })
  expect(JSON.stringify(await audit())).not.toContain('sk_for')
})

test('G8: with only write scopes, `load` and `reconcile` get no credential at all', async () => {
  const held = []
  const definition = {
    scopes: { write: ['w'] },
    load: ({ credentials }) => held.push(credentials),
    execute: () => Promise.reject(new Error('Connection reset.')),
    reconcile: ({ credentials }) => held.push(credentials) && { status: 'unknown' },
  }
  const { gate, call } = rig(await sqlite.open(), [tool(definition)], { credentials: () => ({ token: 'sk_write' }) })
  await gate.reconcile((await call(1)).operationId)
  expect(held).toEqual([{}, {}])
})

test.for([
  ['nothing', () => undefined],
  ['a credential that is not text, which could not be withheld', () => ({ token: { value: 'sk_test' } })],
  ['an error', () => Promise.reject(new Error('The vault is down.'))],
])('G8: a tool does not start when the provider gives %s', async ([, credentials]) => {
  const execute = vi.fn(() => ({}))
  const { call, audit } = rig(await sqlite.open(), [tool({ scopes: { write: ['w'] }, execute })], { credentials })
  expect((await call(1)).status).toBe('failed')
  expect(execute).not.toHaveBeenCalled()
  expect((await audit()).at(-1)).toMatchObject({ type: 'failed', error: expect.stringMatching(/provider|vault/) })
})

test.for([{ read: ['r'] }, { write: ['w'] }])('G8: the scopes %j need a credentials provider', async (scopes) => {
  const store = await sqlite.open()
  expect(() => rig(store, [tool({ scopes })])).toThrow(/no `credentials` provider/)
})

test.for(['deadline', 'abort'])(
  'G6: a tool never starts once the %s has come while it waited for credentials',
  async (end) => {
    const [latch, controller, execute] = [createLatch(), new AbortController(), vi.fn(() => ({}))]
    const definition = { scopes: { write: ['w'] }, timeoutMs: end === 'deadline' ? 300 : 60_000, execute }
    const credentials = () => latch.wait().then(() => ({ token: 'sk_test' }))
    const { gate } = rig(await sqlite.open(), [tool(definition)], { credentials })
    const calling = gate.caller({ actor }).call({ name: 'act', arguments: { n: 1 } }, { signal: controller.signal })
    if (end === 'abort') await latch.reached.then(() => controller.abort())
    expect((await calling).status).toBe('failed')
    latch.open()
    await gate.close()
    expect(execute).not.toHaveBeenCalled()
  },
)
