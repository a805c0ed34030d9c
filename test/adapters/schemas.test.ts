import { allow, defineTool } from 'callseal'
import { chat, responses } from 'callseal/openai'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { openBank, teller } from './bank.js'
import { ajv, brokenRules, exporters } from './provider-rules.js'

const text = { type: 'string' }
const object = (properties: object, required = Object.keys(properties)) => ({ type: 'object', properties, required })

/** A caller of tools that note their arguments. */
function probes(inputs: Record<string, object>, effect: 'read' | 'write' = 'read') {
  const ran: unknown[] = []
  const tools = Object.entries(inputs).map(([name, input]) =>
    defineTool({
      name,
      description: 'A probe.',
      effect,
      input: input as Record<string, unknown>,
      output: z.object({ count: z.number() }),
      authorize: () => allow(),
      execute: ({ args }) => ({ count: ran.push(args) }),
    }),
  )
  const bank = openBank(tools)
  const caller = bank.gate.caller({ actor: teller, tools: Object.keys(inputs) })

  async function send(args: object | string, strict = true, name = 'probe') {
    const call = { name, arguments: typeof args === 'string' ? args : JSON.stringify(args) }
    const message = { tool_calls: [{ id: 'call_1', type: 'function', function: call }] }
    const { outcomes } = await chat.run(caller, { choices: [{ message, finish_reason: 'tool_calls' }] }, { strict })
    return outcomes[0]
  }
  return { ...bank, caller, ran, send }
}

const tree = { $defs: { Node: object({ name: text, children: { type: 'array', items: { $ref: '#/$defs/Node' } } }) } }
const card = z.object({ kind: z.literal('card'), last4: z.string(), memo: z.string().optional() })
const transfer = z.object({ kind: z.literal('transfer'), iban: z.string(), memo: z.string().nullable() })
const nested = (depth: number): object => (depth === 0 ? text : object({ a: nested(depth - 1) }))

// The schema, a call that it accepts, and the providers for which it stays strict.
const cases: Record<string, [object, object, string[]]> = {
  'bounds and formats': [
    z.object({ to: z.email(), link: z.url(), n: z.int().min(1).max(9), tags: z.array(z.string().max(5)).min(2) }),
    { to: 'a@example.com', link: 'https://example.com', n: 1, tags: ['a', 'b'] },
    ['openai', 'anthropic'],
  ],
  'no arguments': [z.object({}), {}, ['openai', 'anthropic']],
  'a tagged union': [
    z.object({ by: z.discriminatedUnion('kind', [card, transfer]) }),
    { by: { kind: 'card', last4: '4242', memo: 'm' } },
    ['openai', 'anthropic'],
  ],
  'a union at the root': [
    { anyOf: [object({ sku: text }), object({ ean: text })] },
    { sku: 'a' },
    ['openai', 'anthropic'],
  ],
  'an intersection': [
    object({ at: { allOf: [object({ x: text }), object({ y: text })] } }),
    { at: { x: '1', y: '2' } },
    ['openai', 'anthropic'],
  ],
  'a field that only a condition declares': [
    // biome-ignore lint/suspicious/noThenProperty: it is JSON Schema's keyword
    object({ to: { ...object({ land: text }), if: object({ land: { const: 'US' } }), then: object({ zip: text }) } }),
    { to: { land: 'US', zip: '1' } },
    ['openai', 'anthropic'],
  ],
  'draft 7 definitions with a described reference': [
    {
      ...object({ sku: { $ref: '#/definitions/Sku', description: 'Which.' } }),
      definitions: { Sku: text, Unused: {} },
    },
    { sku: 'a' },
    ['openai', 'anthropic'],
  ],
  'OpenAPI spellings': [
    object({ n: { type: 'number', minimum: 0, exclusiveMinimum: true, nullable: true, required: true, 'x-id': 1 } }),
    { n: null },
    ['openai', 'anthropic'],
  ],
  recursion: [
    { ...object({ top: { $ref: '#/$defs/Node' } }), ...tree },
    { top: { name: 'a', children: [{ name: 'b', children: [] }] } },
    ['openai'],
  ],
  'recursion through the root': [object({ next: { $ref: '#' } }, []), { next: { next: {} } }, ['openai']],
  'a field name with brackets': [object({ 'page[size]': text }), { 'page[size]': '1' }, ['openai']],
  'a field named like a keyword': [object({ $ref: text, default: text }), { $ref: 'a', default: 'b' }, ['openai']],
  'eleven levels': [nested(11), JSON.parse(`${'{"a":'.repeat(11)}"x"${'}'.repeat(11)}`), ['anthropic']],
  '1,001 enum values': [object({ n: { enum: Array.from({ length: 1_001 }, (_, n) => n) } }), { n: 7 }, ['anthropic']],
  'an included schema that takes any other field': [
    { ...object({ a: text }), allOf: [{ unevaluatedProperties: true }], unevaluatedProperties: false },
    { a: 'a', b: 1 },
    [],
  ],
  'an included schema that is closed inside an open one': [
    object({ at: { allOf: [{ ...object({ a: text }), unevaluatedProperties: false }], unevaluatedProperties: true } }),
    { at: { a: 'a' } },
    ['openai', 'anthropic'],
  ],
  'a pattern with lookahead, under `not`': [
    object({ name: { ...text, not: { pattern: '^tmp(?!l)' } } }),
    { name: 'a' },
    ['openai', 'anthropic'],
  ],
  'alternatives that only lookahead tells apart': [
    object({ name: { oneOf: ['^(?=a)', '^(?!a)'].map((pattern) => ({ ...text, pattern })) } }),
    { name: 'a' },
    ['openai', 'anthropic'],
  ],
  'a free-form map': [z.object({ labels: z.record(z.string(), z.string()) }), { labels: { a: 'b' } }, []],
  'a value of any type': [object({ value: {} }), { value: [1] }, []],
  'an array of anything': [object({ list: { type: 'array' } }), { list: [1, 'a'] }, []],
  'a tuple': [object({ at: { type: 'array', items: [text, { type: 'number' }] } }), { at: ['a', 1] }, []],
}

describe.for(['openai', 'anthropic', 'gemini'] as const)('the export for %s', (provider) => {
  test.for(Object.entries(cases))('%s', ([, [input, valid, staysStrict]]) => {
    const { caller } = probes({ probe: input })
    for (const strict of [false, true]) {
      for (const declared of exporters[provider](caller, strict)) {
        expect(brokenRules(provider, declared)).toEqual([])
        expect(declared.strict).toBe(strict && staysStrict.includes(provider))
        // OpenAI's strict form wants nulls for what is left out, which is tested below.
        if (provider !== 'openai' || !declared.strict) expect(ajv.validate(declared.parameters, valid)).toBe(true)
      }
    }
  })

  test('names are made portable, and a collision is an error', () => {
    const names = ['crm.find', '2fa', 'keep-this', `${'x'.repeat(70)}1`, `${'x'.repeat(70)}2`, '検索', '削除']
    const declared = exporters[provider](
      probes(Object.fromEntries(names.map((name) => [name, object({})]))).caller,
      true,
    )
    expect(declared.flatMap((each) => brokenRules(provider, each))).toEqual([])
    expect(declared.map(({ name }) => name).slice(0, 3)).toEqual(['crm_find', '_2fa', 'keep-this'])
    const { caller } = probes({ 'crm.find': object({}), crm_find: object({}) })
    expect(() => exporters[provider](caller, false)).toThrow(/"crm\.find" and "crm_find"/)
  })

  test('a root union is advertised as a plain object, and said in the description', () => {
    const input = { ...object({ sku: text, ean: text }, []), anyOf: [{ required: ['sku'] }, { required: ['ean'] }] }
    const [declared] = exporters[provider](probes({ probe: input }).caller, false)
    expect(declared?.description).toBe('A probe.\nAlso: {"anyOf":[{"required":["sku"]},{"required":["ean"]}]}')
    expect(Object.keys(declared?.parameters.properties)).toEqual(['sku', 'ean'])
  })
})

test('G1 what is left out of the advertised schema is described, and still enforced', async () => {
  const folder = { ...text, pattern: '^(?!tmp)[a-z]+$' }
  const input = { ...object({ folder, ean: text }, []), anyOf: [{ required: ['folder'] }, { required: ['ean'] }] }
  const { caller, send, ran, refusals } = probes({ probe: input })
  expect(responses.tools(caller)[0]?.parameters.properties).toMatchObject({
    folder: { description: 'Also: {"pattern":"^(?!tmp)[a-z]+$"}' },
  })
  await send({ folder: 'tmpfiles', ean: null })
  await send({ folder: null, ean: null })
  expect(await refusals()).toEqual(['invalid_arguments', 'invalid_arguments'])
  expect(ran).toEqual([])
})

test("G10 policy and audit use the tool's real name", async () => {
  const { send, audit } = probes({ 'crm.find': object({}) })
  expect(await send({}, true, 'crm_find')).toMatchObject({ status: 'succeeded' })
  expect((await audit()).at(-1)).toMatchObject({ tool: 'crm.find' })
})

test("tools stay strict for as long as Anthropic's limits on a request allow", () => {
  const many = (input: object) => Object.fromEntries(Array.from({ length: 25 }, (_, n) => [`t${n}`, input]))
  const strictCount = (input: object) =>
    exporters.anthropic(probes(many(input)).caller, true).filter(({ strict }) => strict).length
  expect(strictCount(object({ a: text }))).toBe(20)
  expect(strictCount(object({ a: text, b: text }, []))).toBe(12)
  expect(strictCount(object({ a: { type: ['string', 'null'] } }))).toBe(16)
})

test('changing a declaration does not change the next one', () => {
  const { caller } = probes({ probe: object({ a: text }) })
  const before = structuredClone(chat.tools(caller))
  Object.assign(chat.tools(caller)[0]?.function.parameters.properties ?? {}, { b: text })
  expect(chat.tools(caller)).toEqual(before)
})

describe("OpenAI's strict nulls", () => {
  const search = z.object({
    q: z.string(),
    cursor: z.string().optional(),
    limit: z.number().default(10),
    owner: z.string().nullable().optional(),
    sort: z.array(z.object({ by: z.string(), order: z.enum(['up', 'down']).optional() })).optional(),
  })

  test('G1 a null that the export added is absence, a declared one is kept, and empty text is a value', async () => {
    const { caller, send, ran } = probes({ probe: search })
    const sent = { q: '', cursor: null, limit: null, owner: null, sort: [{ by: 'null', order: null }] }
    expect(ajv.validate(exporters.openai(caller, true)[0]?.parameters, sent)).toBe(true)
    await send(sent)
    expect(ran).toEqual([{ q: '', limit: 10, owner: null, sort: [{ by: 'null' }] }])
  })

  test.for([
    ['without strict', { q: 'x', cursor: null }, false, 'invalid_arguments', '/cursor'],
    ['in a required field', { q: null, cursor: null }, true, 'invalid_arguments', '/q'],
    ['in an undeclared field', { q: 'x', cursor: null, other: null }, true, 'invalid_arguments', '/other'],
    ['beside a repeated key', '{"q":"a","q":"b","cursor":null}', true, 'malformed_arguments', '/q'],
    ['as a repeated key', '{"q":"a","cursor":"c","cursor":null}', true, 'malformed_arguments', '/cursor'],
    [
      'beside a rounded number',
      '{"q":"a","limit":9007199254740993,"cursor":null}',
      true,
      'invalid_arguments',
      '/limit',
    ],
    ['in cut-off text', '{"q":"a","cursor":null', true, 'malformed_arguments', ''],
  ] as const)('G1 a null %s is refused', async ([, args, strict, code, path]) => {
    const { send, ran, refusals } = probes({ probe: search })
    expect(await send(args, strict)).toMatchObject({ code, issues: [{ path }] })
    expect(await refusals()).toEqual([code])
    expect(ran).toEqual([])
  })

  test('G1 a tool that was sent non-strict had no null added', async () => {
    const { send } = probes({ probe: search.extend({ anything: z.unknown().optional() }) })
    expect(await send({ q: 'x', cursor: null })).toMatchObject({ code: 'invalid_arguments' })
  })

  test("each branch of a union keeps its own meaning of null, and so does a root union's", async () => {
    const union = z.discriminatedUnion('kind', [card, transfer])
    const { send, ran } = probes({
      probe: z.object({ by: union }),
      root: z.union([card, transfer.omit({ memo: true })]),
    })
    await send({ by: { kind: 'card', last4: '1', memo: null } })
    await send({ by: { kind: 'transfer', iban: '2', memo: null } })
    await send({ kind: 'transfer', iban: '3', last4: null, memo: null }, true, 'root')
    expect(ran).toEqual([
      { by: { kind: 'card', last4: '1' } },
      { by: { kind: 'transfer', iban: '2', memo: null } },
      { kind: 'transfer', iban: '3' },
    ])
  })

  test('a tool is sent non-strict where a forced null would erase a field or choose a branch', () => {
    const isStrict = (input: object, effect: 'read' | 'write') =>
      exporters.openai(probes({ probe: input }, effect).caller, true)[0]?.strict
    expect(isStrict(search, 'write')).toBe(false)
    expect(isStrict(z.object({ owner: z.string().nullable().default(null) }), 'write')).toBe(true)
    expect(isStrict(z.union([transfer, z.object({ kind: z.literal('cash') })]), 'read')).toBe(false)
  })
})
