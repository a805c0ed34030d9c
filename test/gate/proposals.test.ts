import { toStandardJsonSchema } from '@valibot/to-json-schema'
import { type } from 'arktype'
import { allow, createGate, defineTool } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { agent, createShop, manager, refundDefinition, setUp, small } from './fixture.js'

/** A gate with a write named `act`, whose effect is the arguments that it ran with. */
function withInput(input, more = {}, options = {}) {
  const definition = { name: 'act', description: '', effect: 'write', input, output: z.int(), authorize: () => allow() }
  const tools = ({ effects }) => [defineTool({ ...definition, execute: ({ args }) => effects.push(args), ...more })]
  const world = setUp({ tools, ...options })
  return { ...world, send: (args) => world.caller.call({ name: 'act', arguments: args }) }
}

const object = (properties, more = {}) => ({ type: 'object', properties, ...more })
const pathsOf = ({ issues }) => issues.map(({ path }) => path).sort()

describe('step 1: the tool', () => {
  test('a call that is allowed runs, and a plain success has no code', async () => {
    const { refund, effects } = setUp()
    expect(await refund(small)).toEqual({
      status: 'succeeded',
      output: { refund_id: 're_1', amount: 1_000 },
      operationId: expect.any(String),
      traceId: expect.stringMatching(/^[0-9a-f]{32}$/),
    })
    expect(effects).toMatchObject([small])
  })

  test.each([
    'delete_all',
    'Refund_Order',
    'refund_order ',
    'constructor',
    '__proto__',
    '',
    'a\0b',
    7,
    null,
    undefined,
  ])('G1: the name %j is unknown', async (name) => {
    const { caller, expectRefusal } = setUp()
    await expectRefusal(caller.call({ name, arguments: small }), 'unknown_tool')
  })

  test('G1: a tool hidden by the allowlist or by its roles gets the answer of a missing one', async () => {
    const { refund, as, expectRefusal } = setUp({ tool: { roles: ['support_agent'] } })
    const missing = await setUp({ tool: { name: 'other', roles: ['nobody'] } }).refund(small)
    for (const by of [as(agent, { tools: [] }), as(manager), as(manager, { tools: ['refund_order'] })]) {
      expect(by.tools).toEqual([])
      expect((await expectRefusal(refund(small, { by }), 'unknown_tool')).message).toBe(missing.message)
    }
  })

  test('G2: the actor and the allowlist are fixed when the caller is made', async () => {
    const { refund, as, expectRefusal } = setUp()
    const [actor, tools] = [{ ...agent, roles: [] }, []]
    const [unprivileged, narrowed] = [as(actor), as(agent, { tools })]
    actor.roles.push('support_agent')
    tools.push('refund_order')
    await expectRefusal(refund(small, { by: unprivileged }), 'denied')
    await expectRefusal(refund(small, { by: narrowed }), 'unknown_tool')
  })

  test('G1: a call from a cut-off response is refused though it parses', async () => {
    const { caller, expectRefusal } = setUp()
    const fault = { code: 'incomplete_call', message: 'The response reached its token limit.' }
    await expectRefusal(caller.call({ name: 'refund_order', arguments: small, fault }), 'incomplete_call')
  })

  test('tools are advertised with closed schemas', () => {
    const inputSchema = { additionalProperties: false, required: ['order_id', 'amount'] }
    expect(setUp().caller.tools).toMatchObject([{ name: 'refund_order', effect: 'write', inputSchema }])
  })
})

describe('G1: steps 2 and 3 on everyday calls', () => {
  test.each([[''], [undefined]])('rows 1, 2: arguments %j are {}, and are then validated', async (args) => {
    const { send, refund, effects, expectRefusal } = withInput(z.object({}))
    expect((await send(args)).status).toBe('succeeded')
    expect(effects).toEqual([{}])
    expect(pathsOf(await expectRefusal(refund(args), 'invalid_arguments'))).toEqual(['/amount', '/order_id'])
  })

  test.each([
    ['row 3: encoded twice', '"{\\"n\\":3}"', /object.*string/is],
    ['row 10: two objects glued', '{"n":1}{"n":2}', /\w/],
    ['row 15: cut off', '{"ids":["a","b"', /cut|trunc/i],
    ['row 26: a key twice', '{"n":1,"n":2}', /twice|duplicate|more than once/i],
    ['row 26: a key twice, one escaped', '{"n":1,"\\u006e":2}', /twice|duplicate|more than once/i],
    ['__proto__', '{"__proto__":{"n":1}}', /__proto__/],
    ['half a surrogate pair', '{"n":"\\ud83d"}', /\w/],
    ['NaN', { n: Number.NaN }, /\w/],
    ['a Date', { n: new Date(0) }, /\w/],
    ['a list', [], /object/],
  ])('%s', async (_, args, wording) => {
    const { send, expectRefusal } = withInput({ type: 'object' })
    const { message, issues } = await expectRefusal(send(args), 'malformed_arguments')
    expect(JSON.stringify([message, issues])).toMatch(wording)
  })

  const order = object({
    skus: { type: 'array', items: { type: 'string' } },
    qty: { type: 'integer' },
    rush: { type: 'boolean' },
    cursor: { type: 'string' },
    parent: { type: ['string', 'null'] },
    older_than: { type: 'integer' },
    reason: { enum: ['Late delivery', 'Damaged'] },
    email: { type: 'string', format: 'email' },
    invoice: { type: 'string', pattern: '^inv\\_\\d+$' },
    address: object({ city: { type: 'string', default: 'Oslo' } }),
  })

  test.each([
    ['row 4: a list as text', '{"skus":"[\\"a\\"]"}', ['/skus'], /quotes/],
    ['row 6: quoted scalars', '{"qty":"3","rush":"false"}', ['/qty', '/rush'], /integer/],
    ['row 7: null for an optional field', '{"cursor":null}', ['/cursor'], /null/],
    ['row 8: a misspelt filter', '{"older_then":30}', ['/older_then'], /older_than/],
    ['row 14: a long id', '{"qty":9007199254740993}', ['/qty'], /string/],
    ['row 14: a long id, parsed', { qty: 2 ** 53 }, ['/qty'], /string/],
    ['row 20: a pattern without the u flag', '{"invoice":"inv_x"}', ['/invoice'], /pattern|match/],
    ['row 27: another letter case', '{"reason":"Late Delivery"}', ['/reason'], /Late delivery.*Damaged/],
    ['a format', '{"email":"nobody"}', ['/email'], /email/],
    ['a nested extra field', '{"address":{"floor":2}}', ['/address/floor'], /city/],
  ])('%s is refused at its path', async (_, args, paths, wording) => {
    const { send, expectRefusal } = withInput(order)
    const outcome = await expectRefusal(send(args), 'invalid_arguments')
    expect(pathsOf(outcome)).toEqual(paths)
    expect(outcome.issues.map(({ message }) => message).join()).toMatch(wording)
  })

  test('rows 5, 7, 20: what fits runs unaltered, and `default` fills in nothing', async () => {
    const { send, effects } = withInput(order)
    const calls = [{ cursor: '{"k":1}' }, { cursor: '', parent: null }, { invoice: 'inv_7', address: {} }]
    for (const args of calls) await send(JSON.stringify(args))
    expect(effects).toEqual(calls)
  })

  const qty = (dialect) => object({ qty: { type: 'number' } }, { $schema: dialect, required: ['qty'] })
  test.each([
    ['zod', z.object({ qty: z.number() })],
    ['valibot', toStandardJsonSchema(v.object({ qty: v.number() }))],
    ['arktype', type({ qty: 'number' })],
    ['draft 7 (row 19)', qty('http://json-schema.org/draft-07/schema#')],
    ['2020-12 (row 19)', qty('https://json-schema.org/draft/2020-12/schema')],
  ])('a schema in %s is enforced and closed', async (_, input) => {
    const { send, effects, expectRefusal } = withInput(input)
    await expectRefusal(send({ qty: '3' }), 'invalid_arguments')
    await expectRefusal(send({ qty: 3, is_admin: true }), 'invalid_arguments')
    await send({ qty: 3 })
    expect(effects).toEqual([{ qty: 3 }])
  })

  test('arguments past the limits are too large', async () => {
    const { send, expectRefusal } = withInput({ type: 'object' })
    await expectRefusal(send({ text: 'x'.repeat(2 ** 20) }), 'too_large')
    await expectRefusal(send(`${'{"a":'.repeat(40)}1${'}'.repeat(40)}`), 'too_large')
    const strict = withInput({ type: 'object' }, {}, { limits: { maxBytes: 20 } })
    await strict.expectRefusal(strict.send({ text: 'x'.repeat(20) }), 'too_large')
  })

  test('a refusal lists a bounded number of faults', async () => {
    const { send, expectRefusal } = withInput(order)
    const { issues } = await expectRefusal(send({ skus: Array(5_000).fill(1) }), 'invalid_arguments')
    expect(issues.length).toBeLessThanOrEqual(11)
  })

  test("a library's refinements, defaults and transforms give the value that runs", async () => {
    const input = z.object({
      city: z
        .string()
        .trim()
        .refine((city) => city !== 'Atlantis'),
      qty: z.int().default(1),
    })
    const { send, effects, expectRefusal } = withInput(input)
    await expectRefusal(send({ city: 'Atlantis' }), 'invalid_arguments')
    await send({ city: ' Oslo ' })
    expect(effects).toEqual([{ city: 'Oslo', qty: 1 }])
  })

  test('neither the sender nor a hook can change the arguments once they are read', async () => {
    const authorize = ({ args }) => (Reflect.set(args.address, 'city', 'Bergen') ? undefined : allow())
    const { send, effects } = withInput(order, { authorize })
    const args = { address: { city: 'Oslo' } }
    const call = send(args)
    args.address.city = 'Tromsø'
    await call
    expect(effects).toEqual([{ address: { city: 'Oslo' } }])
  })
})

describe('G2: bind', () => {
  const input = z.object({ tenant_id: z.string(), text: z.string() })

  test('the field is hidden, filled from the actor, and refused from the model', async () => {
    const { send, caller, effects, expectRefusal } = withInput(input, {
      bind: { tenant_id: ({ actor }) => actor.tenantId },
    })
    expect(JSON.stringify(caller.tools)).not.toContain('tenant_id')
    await expectRefusal(send({ text: 'hi', tenant_id: 'tenant_red' }), 'invalid_arguments')
    await send({ text: 'hi' })
    expect(effects).toEqual([{ text: 'hi', tenant_id: 'tenant_blue' }])
  })

  test('a hook that throws refuses the call', async () => {
    const { send, expectRefusal } = withInput(input, { bind: { tenant_id: () => JSON.parse('{') } })
    await expectRefusal(send({ text: 'hi' }), 'policy_error')
  })

  test.each([undefined, 7])("a value of %j is refused as the application's fault", async (value) => {
    const { send, expectRefusal } = withInput(input, { bind: { tenant_id: () => value } })
    const { issues } = await expectRefusal(send({ text: 'hi' }), 'invalid_arguments')
    expect(issues).toEqual([{ path: '/tenant_id', message: expect.stringContaining('application') }])
  })
})

describe("a programmer's mistake throws", () => {
  const mistake = expect.objectContaining({ name: 'CallsealError', code: expect.stringMatching(/^invalid_/) })
  const definition = refundDefinition(createShop())

  test.each([
    ['two tools with one name', { tools: [defineTool(definition), defineTool(definition)] }],
    ['a tool not made by defineTool', { tools: [definition] }],
    ['no service', { service: undefined }],
    ['no store', { store: undefined }],
    ['a misspelt option', { secrte: 'x'.repeat(32) }],
    ['a short secret', { secret: 'short' }],
    ['a limit of zero', { limits: { maxBytes: 0 } }],
  ])('createGate with %s', async (_, options) => {
    const store = sqliteStore(':memory:')
    expect(() => createGate({ service: 'bot', tools: [], store, ...options })).toThrow(mistake)
    await store.close()
  })

  test.each([
    ['no actor', { actor: undefined }],
    ['no tenant', { actor: { id: 'u', roles: [] } }],
    ['roles as text', { actor: { ...agent, roles: 'support_agent' } }],
    ['an allowlist as text', { tools: 'refund_order' }],
    ['a misspelt allowlist', { tool: [] }],
  ])('a caller with %s', (_, options) => {
    const { gate } = setUp()
    expect(() => gate.caller({ actor: agent, ...options })).toThrow(mistake)
  })

  test.each([[{ idempotencyKey: '' }], [{ idempotency_key: 'k' }]])('a call with %j', async (options) => {
    const { refund, effects } = setUp()
    await expect(refund(small, options)).rejects.toThrow(mistake)
    expect(effects).toEqual([])
  })
})
