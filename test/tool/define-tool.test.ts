import { allow, defineTool, deny, requireApproval, requireConfirmation } from 'callseal'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'

const valid = {
  name: 'send_note',
  description: 'Send a note.',
  effect: 'write',
  input: z.object({ to: z.string(), text: z.string() }),
  output: z.object({}),
  authorize: () => allow(),
  execute: () => ({}),
}

const mistake = (text) =>
  expect.objectContaining({ name: 'CallsealError', code: 'invalid_tool', message: expect.stringContaining(text) })

describe('a mistake in a definition is named', () => {
  test.each(Object.keys(valid))('without `%s`', (key) => {
    expect(() => defineTool({ ...valid, [key]: undefined })).toThrow(mistake(`\`${key}\``))
  })

  test.each([
    ['name', 'two words'],
    ['name', 'right\u202eleft'],
    ['effect', 'delete'],
    ['authorize', true],
    ['check', 'amount < 5'],
    ['inert', 'text'],
    ['roles', 'manager'],
    ['onRepeat', 'retry'],
    ['timeoutMs', 0],
    ['timeoutMs', Number.NaN],
    ['timeoutMs', 2 ** 31],
    ['settleAfterMs', -1],
    ['bind', { to: 'me' }],
    ['budgets', [{ name: 'notes', per: 'day', windowMs: 1, limit: 1 }]],
  ])('`%s` set to %j', (key, value) => {
    expect(() => defineTool({ ...valid, [key]: value })).toThrow(mistake(`\`${key}\``))
  })

  test('a misspelt option, which would drop a protection', () => {
    expect(() => defineTool({ ...valid, chek: () => deny() })).toThrow(mistake('`chek`'))
  })

  test.each([{ inert: ['txet'] }, { sensitive: ['txet'] }, { bind: { txet: () => '' } }])(
    'a stray field: %o',
    (part) => {
      expect(() => defineTool({ ...valid, ...part })).toThrow(mistake('txet'))
    },
  )

  test.each([
    ['a dangling reference', { type: 'object', properties: { sku: { $ref: '#/definitions/Sku' } } }],
    ['an unknown dialect (row 19)', { $schema: 'https://example.com/dialect', type: 'object' }],
    [
      'a pattern that never compiles (row 20)',
      { type: 'object', properties: { id: { type: 'string', pattern: '(' } } },
    ],
    ['a type that JSON cannot carry', z.object({ at: z.date() })],
  ])('an input with %s', (_, input) => {
    expect(() => defineTool({ ...valid, input })).toThrow(mistake('send_note'))
  })
})

describe('G2: an input cannot offer identity to the model', () => {
  test.each(['is_admin', 'isAdmin', 'tenant_id', 'TenantID', 'acting_user_id', 'acting-user-id'])('%s', (field) => {
    const input = z.object({ [field]: z.string() })
    expect(() => defineTool({ ...valid, input })).toThrow(mistake(field))
    expect(defineTool({ ...valid, input, bind: { [field]: ({ actor }) => actor.id } }).name).toBe('send_note')
    expect(defineTool({ ...valid, input, unsafeModelFields: [field] }).name).toBe('send_note')
  })

  const identity = { type: 'object', properties: { tenant_id: { type: 'string' } } }
  test.each([
    ['nested', z.object({ scope: z.object({ tenant_id: z.string() }) })],
    ['in a list', z.object({ scopes: z.array(z.object({ tenant_id: z.string() })) })],
    ['in a branch', { type: 'object', anyOf: [{ required: ['id'] }, identity] }],
    ['behind a reference', { type: 'object', properties: { scope: { $ref: '#/$defs/S' } }, $defs: { S: identity } }],
  ])('%s', (_, input) => {
    expect(() => defineTool({ ...valid, input })).toThrow(mistake('tenant_id'))
  })

  test('a field that names the thing acted on is allowed', () => {
    const input = z.object({ user_id: z.string(), role: z.string(), administrator_email: z.string() })
    expect(defineTool({ ...valid, input }).warnings).toEqual([])
  })
})

test('G1: a tool is frozen and has no way to run outside a gate', () => {
  const tool = defineTool(valid)
  expect(Object.isFrozen(tool)).toBe(true)
  expect(Object.values(tool).filter((value) => typeof value === 'function')).toEqual([])
})

test.each([{ roles: [] }, { roles: 'manager' }, { roles: ['m'], count: 0 }, { roles: ['m'], count: 1.5 }])(
  'G5: requireApproval(%j) is a mistake, never a rule that nobody has to meet',
  (options) => {
    expect(() => requireApproval(options)).toThrow(expect.objectContaining({ code: 'invalid_option' }))
  },
)

test('G5: a request cannot be made to last for ever', () => {
  expect(() => requireConfirmation({ expiresInMs: Number.POSITIVE_INFINITY })).toThrow('expiresInMs')
})
