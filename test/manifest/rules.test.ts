import { mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { AGENT, build, data, MANAGER, object, refundWith, SHOP, scratchFolder, serve, TEXT } from './shop.js'

const LOAD = 'load: { tool: get_order, arguments: { id: args.id } }'

async function expectRefusal(shop, args, code, message = '') {
  const before = shop.refunds().length
  const outcome = await shop.refund(args)
  expect(outcome).toMatchObject({ status: 'refused', code, message: expect.stringContaining(message) })
  expect(shop.refunds()).toHaveLength(before)
  expect((await shop.records()).at(-1)).toMatchObject({ status: 'refused', code, traceId: outcome.traceId })
}

const expectSuccess = async (shop, args = {}) => expect((await shop.refund(args)).status).toBe('succeeded')

describe('conditions', () => {
  test.for([
    'args.amount == 10 && args.amount != 11 && args.amount == 10.0',
    'args.amount in [5, 10] && args.amount > 9 && args.amount < 10.5',
    'args.amount * 2 + 1 == 21 && 100 - args.amount == 90',
    'args.amount / 4 == 2.5 && args.amount % 3 == 1',
    'size(args.id) * args.amount == 20',
    '20 - (args.amount - 4) == 14 && -(args.amount + 1) == -11 && (args.amount + 2) / (1 + 2) == 4 && 7 / 2 == 3',
    "(args.amount > 5 ? args.id + 'x' : '').size() == 3 && {'a': [1, (2)]}['a'][1] == 2 && !(true && false)",
    "cel.bind(half, args.amount / 2, half > 0.0000000001) && args[?'note'].orValue(r'\\d') == '\\\\d' // a remark",
    "actor.attributes.region == 'eu' && size(conversation.untrusted) == 0",
    "args.?currency.orValue('EUR') == 'EUR'",
    "!has(args.files) || args.files.all(file, file.path.endsWith('.txt'))",
  ])('%s holds', async (condition) => {
    const shop = serve(refundWith(`allow: ${JSON.stringify(condition)}`))
    await expectSuccess(shop)
    expect(shop.warnings).toEqual([])
  })

  test.for([
    ['deny: args.amont > 5', '`args` has no field `amont`. Did you mean `amount`?'],
    ["deny: args['amont'] > 5", 'Did you mean `amount`?'],
    ['deny: has(args.nots)', 'Did you mean `note`?'],
    ["deny: args.files.exists(file, file.pth == '')", 'Did you mean `path`?'],
    ['deny: amount > 5', 'Did you mean `args.amount`?'],
    [`allow: "'a' in actor.role"`, 'Did you mean `roles`?'],
    ["deny: actor.roles == 'guest'", 'has the type array'],
    ["deny: args.amount == '10'", 'has the type number'],
    ["deny: args.currency in ['UDS']", 'Did you mean `USD`?'],
    ['deny: args.amount', 'must give true or false'],
    ['deny: args.amount = 5', 'compares with =='],
    ['deny: args.amount > 5 and true', '&&'],
    ["deny: args.id.startswith('a')", 'startswith'],
    ["deny: args.id.matches('(')", 'regular expression'],
    ['check: facts.balance > 0', 'It needs `load`'],
    [`check: facts.balanse > 0\n${LOAD}`, 'Did you mean `balance`?'],
    ["deny: args.note == 'x'\ninert: note", 'is inert'],
    ['paths: { note: ./a }\ninert: note', 'is inert'],
    ['bind: { region: args.id }', 'trusted context'],
    ['bind: { region: eu }', 'Text needs quotes'],
    ['bind: { regoin: actor.id }', 'Did you mean `region`?'],
    ['inert: [notes]', 'Did you mean `note`?'],
    ['sensitive: [files.path]', '`*.path`'],
    ['paths: { pth: ./a }', 'Did you mean `path`?'],
    ['paths: { files: ./a }', 'must hold text'],
    ['urls: { url: example.com }', 'origins[0]'],
    ['idempotencyField: requets', 'Did you mean `request`?'],
    ['load: { tool: get_ordr }', 'Did you mean `get_order`?'],
    ['load: { tool: get_order }', 'needs the argument `id`'],
    ['load: { tool: refund, arguments: { id: args.id, amount: 1 } }', 'may only read'],
    ['narrow: { properties: { amount: { maximun: 5 } } }', 'Did you mean `maximum`?'],
    ['narrow: { amount: { maximum: 5 } }', 'under `properties`'],
    ['narrow: { properties: { admin: {} } }', 'has no field `admin`'],
    ['narrow: { additionalProperties: true }', 'not a keyword that `narrow` takes'],
    ['narrow: { properties: { amount: { maximum: high } } }', 'maximum'],
  ])('%j stops the start', ([rule, advice]) => {
    expect(() => build(refundWith(rule))).toThrow(/^callseal.yaml:8:\d+: [^\n]*$/)
    expect(() => build(refundWith(rule))).toThrow(advice)
  })

  test('a misspelt tool or result field stops the start', () => {
    expect(() => build('refnd: { effect: read }')).toThrow(/:5:7: .*Did you mean `refund`\?/)
    expect(() => build('get_order: { effect: read, keep: [balanse] }')).toThrow('Did you mean `balance`?')
  })

  test.for(["args.currency == 'USD'", 'actor.attributes.region', '(args.amount - 10) / 0 > 1'])(
    'G4: %s cannot be decided, so the call is refused',
    (condition) => expectRefusal(serve(refundWith(`deny: ${condition}`)), {}, 'policy_error'),
  )

  test.for([
    ['args.amount / args.amount > 0.5', { amount: 0 }],
    ['[args.amount].exists(each, (each + each) / (each - each) > 0.5)', { amount: 0 }],
    ['args.amount * args.amount - args.amount * args.amount > 5', { amount: 1e200 }],
    ['double(args.id) > 5000', { id: 'NaN' }],
    ['double(args.id) > 5000', { id: '-Infinity' }],
  ])('G4: %s is no number for %j, which skips no approval', ([when, args]) =>
    expectRefusal(serve(refundWith(`approval: { when: "${when}", roles: manager }`)), args, 'policy_error'),
  )

  test.for([
    ['(?i)^drop', 'DROP'],
    ['^\\p{Lu}$', 'É'],
    ['^(?!ok)', 'no'],
  ])('`matches` finds %s in %s', ([pattern, id]) =>
    expectRefusal(serve(refundWith(`deny: args.id.matches(r'${pattern}')`)), { id }, 'denied'),
  )

  test('no text keeps `matches` busy, and none that it cannot judge gets past it', async () => {
    const id = `${'a'.repeat(2_000)}!`
    await expectRefusal(serve(refundWith("deny: args.id.matches('^(?=b)')")), { id }, 'policy_error')
    await expectSuccess(serve(refundWith("deny: args.id.matches('^(a+)+$')")), { id })
  })

  test('an optional field that is read untested gives a warning', () => {
    expect(build(refundWith("deny: args.currency == 'USD'")).warnings).toEqual([
      expect.stringContaining('has(args.currency)'),
    ])
  })
})

describe('each key', () => {
  test('G4: roles, allow and deny', async () => {
    await expectRefusal(serve(refundWith('roles: manager')), {}, 'unknown_tool')
    await expectRefusal(serve(refundWith(`allow: "'manager' in actor.roles"`)), {}, 'denied')
    const shop = serve(refundWith('deny: { when: args.amount > 10, message: Too much. }'))
    await expectRefusal(shop, { amount: 11 }, 'denied', 'Too much.')
    await expectSuccess(shop)
  })

  test('load and check, from structured content or from JSON text', async () => {
    const orders = { o1: data({ balance: 10 }), o2: { content: [{ type: 'text', text: '{"balance":20}' }] } }
    const answers = { get_order: ({ id }) => orders[id] ?? { isError: true, content: [] } }
    const shop = serve(refundWith(`${LOAD}\ncheck: args.amount <= facts.balance`), { answers })
    expect(shop.caller.tools.map(({ name }) => name)).toEqual(['refund'])
    await expectRefusal(shop, { amount: 11 }, 'rule_failed', 'args.amount <= facts.balance')
    await expectRefusal(shop, { id: 'o3' }, 'not_found')
    await expectSuccess(shop, { id: 'o2', amount: 11 })
  })

  test('approval takes the first rule that applies, with confirm beside it', async () => {
    const shop = serve(
      refundWith(`approval:
  - { when: args.amount > 1000, roles: director, count: 2 }
  - { when: args.amount > 100, roles: manager }
confirm: args.amount > 500 || args.id == 'odd'`),
    )
    const needs = async (args) => (await shop.refund(args)).approval?.needs
    expect(await needs({ amount: 1001 })).toEqual({ confirmation: true, approvals: 2, roles: ['director'] })
    expect(await needs({ amount: 101 })).toEqual({ confirmation: false, approvals: 1, roles: ['manager'] })
    expect(await needs({ id: 'odd' })).toEqual({ confirmation: true, approvals: 0, roles: [] })
    expect(shop.sent).toEqual([])
    await expectSuccess(shop)
  })

  test('G5: an approval is bound to the facts that the rules read, and to no others', async () => {
    let [balance, seen] = [100, 0]
    const answers = { get_order: () => data({ balance, seen: seen++ }) }
    const shop = serve(refundWith(`${LOAD}\ncheck: args.amount <= facts.balance\napproval: { roles: manager }`), {
      answers,
    })
    const approve = ({ operationId, approval }) =>
      shop.gate.approve(operationId, { approver: MANAGER, digest: approval.digest })
    expect((await approve(await shop.refund({}))).approval.review.facts).toEqual({ balance: 100 })
    balance = 50
    const again = await shop.refund({})
    expect(again.code).toBe('approval_required')
    await approve(again)
    await expectSuccess(shop)
    expect(shop.refunds()).toHaveLength(1)
  })

  test('review, resource, description and version', async () => {
    const shop = serve(
      refundWith(`confirm: { reason: Money moves. }
description: Ours.
version: 2
resource: ["'order:' + args.id", args.amount]
review: { summary: "'Refund ' + string(args.amount)", facts: { cents: args.amount * 100 } }`),
    )
    expect(shop.caller.tools[0].description).toBe('Ours.')
    expect(await shop.gate.operations.get((await shop.refund({})).operationId)).toMatchObject({
      resources: ['10', 'order:o1'],
      approval: { review: { summary: 'Refund 10', facts: { cents: 1000 } }, rule: { reasons: ['Money moves.'] } },
    })
  })

  test('G2: bind hides a field and fills it', async () => {
    const shop = serve(refundWith('bind: { region: actor.attributes.region }'))
    expect(shop.caller.tools[0].inputSchema.properties).not.toHaveProperty('region')
    await expectRefusal(shop, { region: 'us' }, 'invalid_arguments')
    await expectSuccess(shop)
    expect(shop.refunds()).toEqual([{ id: 'o1', amount: 10, region: 'eu' }])
  })

  test("G1: narrow adds to the server's schema, and never replaces it", async () => {
    const shop = serve(
      refundWith('narrow: { required: [currency], properties: { amount: { minimum: -5, maximum: 50 } } }'),
    )
    expect(shop.caller.tools[0].inputSchema).not.toHaveProperty('allOf')
    for (const args of [{ amount: 51 }, { amount: -1 }, { currency: undefined }, { extra: 1 }]) {
      await expectRefusal(shop, JSON.parse(JSON.stringify({ currency: 'EUR', ...args })), 'invalid_arguments')
    }
    await expectSuccess(shop, { currency: 'EUR' })
  })

  test('G9: keep trims data at any depth, and withholds what cannot be trimmed', async () => {
    const order = { id: 'o1', card: '4111', lines: [{ sku: 'a', cost: 1 }], buyer: { city: 'Oslo', email: 'x' } }
    const texts = { o1: JSON.stringify(order), o2: 'card 4111', o3: '{"buyer":"card 4111"}' }
    const answers = { refund: ({ id }) => ({ content: [{ type: 'text', text: texts[id] }] }) }
    const shop = serve(refundWith('keep: [id, lines.*.sku, /buyer/city]'), { answers })
    expect((await shop.refund({})).output).toEqual(data({ id: 'o1', lines: [{ sku: 'a' }], buyer: { city: 'Oslo' } }))
    for (const id of ['o2', 'o3']) expect((await shop.refund({ id })).code).toBe('output_withheld')
  })

  test('inert and sensitive fields reach the server, and not the audit trail', async () => {
    const shop = serve(refundWith('inert: note\nsensitive: [files.*.path]'))
    await expectSuccess(shop, { note: 'private note', files: [{ path: 'private path' }] })
    expect(JSON.stringify(shop.sent)).toMatch(/private note.*private path/)
    expect(JSON.stringify(await shop.records())).not.toContain('private')
  })

  test('G7: budgets, and rules that read what was spent', async () => {
    const shop = serve(
      refundWith(`budgets: { name: day, per: actor, windowMs: 86400000, limit: 25, cost: args.amount }
confirm: spent.day >= 20 && args.amount < 5`),
    )
    for (const id of ['a', 'b']) await expectSuccess(shop, { id })
    await expectRefusal(shop, { id: 'c' }, 'limit_exceeded')
    expect((await shop.refund({ amount: 1 })).code).toBe('approval_required')
  })

  test('G6: onRepeat and operationKey', async () => {
    const keyed = serve(refundWith('operationKey: args.id'))
    await expectSuccess(keyed)
    expect((await keyed.refund({})).replayed).toBe(true)
    await expectRefusal(keyed, { amount: 11 }, 'key_conflict')
    const rerun = serve('refund: { effect: write, onRepeat: run }')
    for (const _ of [1, 2]) await expectSuccess(rerun)
    expect(rerun.refunds()).toHaveLength(2)
  })

  test.for([
    ['', 'pending'],
    ['unsafeAfterUntrusted: true', 'succeeded'],
  ])('after an untrusted read, a write with %j is %s', async ([rule, status]) => {
    const answers = { get_order: () => data({ balance: 1, seen: 1 }) }
    const shop = serve(`get_order: { effect: read, untrusted: true }\n${refundWith(rule)}`, { answers })
    await shop.caller.call({ name: 'get_order', arguments: { id: 'o1' } })
    expect((await shop.refund({})).status).toBe(status)
  })

  test('onError says what an error from the server means', async () => {
    const answers = { refund: () => ({ isError: true, content: [{ type: 'text', text: 'Card declined.' }] }) }
    expect(await serve(refundWith(''), { answers }).refund({})).toMatchObject({
      status: 'failed',
      message: 'Card declined.',
    })
    expect((await serve(refundWith('onError: unknown'), { answers }).refund({})).status).toBe('unknown')
  })

  test('G6: reconcile settles a lost answer by the idempotency key, and an error settles nothing', async () => {
    let found = { isError: true, content: [] }
    const answers = { refund: () => Promise.reject(new Error('connection lost')), get_order: () => found }
    const rules = `idempotencyField: request
reconcile: { tool: get_order, arguments: { id: idempotencyKey }, succeeded: result.balance == 0, failed: true }
settleAfterMs: 0`
    const shop = serve(refundWith(rules), { answers })
    await expectRefusal(shop, { request: 'mine' }, 'invalid_arguments')
    const { operationId } = await shop.refund({})
    expect((await shop.refund({})).status).toBe('unknown')
    found = data({ balance: 0, seen: 'private' })
    const settled = await shop.refund({})
    expect(settled.status).toBe('succeeded')
    expect(JSON.stringify(settled)).not.toContain('private')
    expect(shop.refunds()).toEqual([{ id: 'o1', amount: 10, request: operationId }])
    expect(shop.sent.at(-1)).toEqual({ name: 'get_order', args: { id: operationId } })
  })

  test('timeoutMs', async () => {
    const answers = { refund: () => new Promise(() => {}) }
    expect(await serve(refundWith('timeoutMs: 500'), { answers }).refund({})).toMatchObject({
      status: 'unknown',
      code: 'timeout',
    })
  })
})

describe('paths and urls', () => {
  test('G8: a path must be given, absolute and inside, before the server is asked anything', async () => {
    const folder = scratchFolder()
    const inside = join(folder, 'reports')
    mkdirSync(inside)
    symlinkSync(folder, join(inside, 'up'))
    const answers = { get_order: () => data({ balance: 1 }) }
    const shop = serve(refundWith(`${LOAD}\npaths: { path: ./reports, files.*.path?: ./reports }`), { folder, answers })
    const good = join(inside, 'a.txt')
    for (const path of [`${inside}/../a`, `${inside}-old/a`, join(inside, 'up/a'), 'reports/a']) {
      await expectRefusal(shop, { path }, 'denied', `absolute path inside ${inside}`)
    }
    await expectRefusal(shop, {}, 'denied', '`path`')
    await expectRefusal(shop, { path: good, files: [{ path: good }, { path: folder }] }, 'denied', 'files.*.path')
    expect(shop.sent).toEqual([])
    await expectSuccess(shop, { path: good })
  })

  test('a folder that holds the manifest gives a warning', () => {
    expect(build(refundWith('paths: { path: . }')).warnings).toEqual([expect.stringContaining('lets the tool change')])
  })

  // Only literal addresses and undeclared origins, which are judged with no look-up. Nothing is fetched.
  test('G8: a URL must be at a declared origin', async () => {
    const shop = serve(refundWith("urls: { url: 'http://127.0.0.1:8080' }"))
    for (const url of ['http://127.0.0.1:8081/', 'https://other.example/', 'not a url']) {
      await expectRefusal(shop, { url }, 'denied', '`url`')
    }
    await expectSuccess(shop, { url: 'http://127.0.0.1:8080/hook' })
    await expectRefusal(
      serve(refundWith("urls: { url: 'https://*' }")),
      { url: 'https://127.0.0.1/' },
      'denied',
      'not public',
    )
  })
})

describe("a server's definitions", () => {
  const reads = (definitions) => definitions.map(({ name }) => `${name}: { effect: read }`).join('\n')

  test('one that cannot be enforced withholds only its own tool', () => {
    const broken = [
      { name: 'dangling', inputSchema: object({ sku: { $ref: '#/definitions/Sku' } }) },
      { name: 'dialect', inputSchema: { $schema: 'http://json-schema.org/draft-03/schema#' } },
      { name: 'pattern', inputSchema: object({ a: { pattern: '(' } }) },
      { name: 'result', inputSchema: {}, outputSchema: { type: 'thing' } },
      { name: 'bare' },
    ]
    const { served, withheld } = build(reads([...broken, SHOP[0]]), [...broken, ...SHOP])
    expect(served.map(({ tool }) => tool.name)).toEqual(['get_order'])
    expect(withheld.map(({ name }) => name)).toEqual(broken.map(({ name }) => name))
  })

  test('G2: one that offers an identity is withheld until the field is bound or accepted', async () => {
    const definitions = [{ name: 'list', inputSchema: object({ tenant_id: TEXT }) }]
    expect(build(reads(definitions), definitions).withheld[0].reason).toContain('bind')
    expect(build('list: { effect: read, unsafeModelFields: tenant_id }', definitions).withheld).toEqual([])
    const shop = serve('list: { effect: read, bind: { tenant_id: actor.tenantId } }', { definitions })
    await shop.caller.call({ name: 'list', arguments: {} })
    expect(shop.sent[0].args).toEqual({ tenant_id: AGENT.tenantId })
  })

  test('an optional tool may be absent', () => {
    expect(build('later: { effect: read, optional: true }').withheld).toEqual([
      { name: 'later', reason: 'The server does not list it.' },
    ])
  })
})

describe('an integer past 2^53 from a server, which parsing has rounded', () => {
  const text = '{"balance":50,"seen":9007199254740993}'
  const asText = { content: [{ type: 'text', text }] }
  const asBoth = { ...asText, structuredContent: JSON.parse(text) }
  const withheld = { balance: 50, seen: '[integer too large to hold exactly]' }

  test.for([
    ['', asBoth, { ...asText, structuredContent: withheld }],
    ['keep: [balance, seen]', asText, { content: [], structuredContent: withheld }],
    ['keep: [balance]', asBoth, { content: [], structuredContent: { balance: 50 } }],
  ])('G9: never reaches the model (%s)', async ([rule, answer, output]) => {
    const shop = serve(refundWith(rule), { answers: { refund: () => answer } })
    expect((await shop.refund()).output).toEqual(output)
  })

  test('G9: withholds a result whose schema promises a number there', async () => {
    const definitions = [{ ...SHOP[1], outputSchema: object({ seen: { type: 'integer' } }) }]
    const shop = serve(refundWith(''), { definitions, answers: { refund: () => asBoth } })
    expect(await shop.refund()).toMatchObject({ status: 'succeeded', code: 'output_withheld' })
  })

  test.for(['facts.seen == 9007199254740993', 'facts.exists(key, facts[key] == 9007199254740993)'])(
    'G4: decides nothing in %s',
    (condition) => {
      const shop = serve(refundWith(`${LOAD}\ndeny: ${condition}`), { answers: { get_order: () => asBoth } })
      return expectRefusal(shop, {}, 'policy_error')
    },
  )

  test('does not stop a rule on another fact, and is not shown to the reviewer', async () => {
    const shop = serve(refundWith(`${LOAD}\nconfirm: facts.balance > 5`), { answers: { get_order: () => asText } })
    const { approval } = await shop.gate.operations.get((await shop.refund()).operationId)
    expect(approval.review.context).toEqual(withheld)
  })
})
