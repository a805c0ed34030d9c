import { expect, it } from 'vitest'
import { compileOutput } from '../../src/envelope/output.js'
import { parseArguments } from '../../src/envelope/parse.js'
import { withholdText } from '../../src/envelope/withhold.js'
import { issuesOf, limits, objectOf, send } from './send.js'

const string = { type: 'string' }
const closed = objectOf({ id: string })

it.each([
  ['enum beside multipleOf', { enum: [3, 4], multipleOf: 2 }, 4, 3],
  ['maxContains', { contains: string, maxContains: 1 }, ['a', 1], ['a', 'b']],
  ['the type under patternProperties', { patternProperties: { '^x': string } }, { x1: 'a' }, { x1: 1 }],
  ['the fields under patternProperties', { patternProperties: { '^x': closed } }, { x: { id: 'a' } }, { x: { b: 1 } }],
  ['the fields under unevaluatedProperties', { unevaluatedProperties: closed }, { x: { id: 'a' } }, { x: { b: 1 } }],
  ['the fields under unevaluatedItems', { unevaluatedItems: closed }, [{ id: 'a' }], [{ b: 1 }]],
])('[G1] enforces %s', (_, field, fitting, unfit) => {
  expect(send(objectOf({ field }), { field: fitting })).toEqual({ ok: true, value: { field: fitting } })
  expect(Object.keys(issuesOf(send(objectOf({ field }), { field: unfit })))[0]).toMatch(/^\/field/)
})

it.each(['-0.1234567890123456789', '9.000000000000000001', '1.00000000000000001', '1e999', '1e-999'])(
  '[G1] refuses %s, which a double would change',
  (literal) =>
    expect(parseArguments(`{"a":${literal}}`, limits)).toMatchObject({ ok: false, issues: [{ path: '/a' }] }),
)

it('[G1] counts the bytes of the text as it was sent, blanks included', () => {
  const text = '{"a":"ééé"}     '
  const bytes = Buffer.byteLength(text)
  expect(parseArguments(text, { ...limits, maxBytes: bytes }).ok).toBe(true)
  expect(parseArguments(text, { ...limits, maxBytes: bytes - 1 })).toMatchObject({ ok: false, code: 'too_large' })
})

it('[G2] says nothing of what is inside a bound field', () => {
  const result = send(objectOf({ account: closed }), {}, { account: { id: 7 } })
  expect(issuesOf(result)).toEqual({ '/account': expect.stringContaining('The application fills this in') })
})

it('[G9] drops a field of a result that the schema forbids by name', () => {
  const schema = objectOf({ secret: false }, { additionalProperties: true })
  expect(compileOutput(schema).accept({ id: 1, secret: 's' }, limits)).toEqual({ ok: true, value: { id: 1 } })
})

it('[G8] withholds texts in any order, and where they are written with escapes', () => {
  const text = 'second, first, cl\\u00e9-1'
  expect(withholdText(text, ['first', 'second', 'clé-1'], '*', 4)).toBe('*, *, *')
})
