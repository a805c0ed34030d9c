import fc from 'fast-check'
import { expect, test } from 'vitest'
import { readMessage } from '../../src/adapters/mcp/raw-message.js'
import { rawCall, read } from './clients.js'
import { serveShop } from './shop.js'

test('the text of the arguments is found whatever surrounds it, in a batch too', () => {
  const spaces = fc.constantFrom(0, 1, '\t')
  const property = fc.property(fc.jsonValue(), fc.jsonValue(), spaces, (args, other, space) => {
    const params = { before: other, arguments: args, after: { arguments: other } }
    const message = { id: other, method: 'tools/call', params, more: { params: other } }
    const [, inBatch] = readMessage(Buffer.from(JSON.stringify([other, message], null, space)))
    for (const { params } of [inBatch, readMessage(Buffer.from(JSON.stringify(message, null, space)))]) {
      expect(JSON.stringify(JSON.parse(params.arguments.text))).toBe(JSON.stringify(args))
      expect(params.arguments.fault).toBeUndefined()
    }
  })
  fc.assert(property, { seed: 5, numRuns: 200 })
})

test('G1 G10 what parsing would hide is refused and audited', async () => {
  const { url, effects, refusals } = await serveShop()
  const cases = [
    ['"arguments":{"amount":1,"amount":900}', 'malformed_arguments'],
    ['"arguments":{"amount":9007199254740993}', 'invalid_arguments'],
    ['"arguments":{"amount":1},"\\u0061rguments":{"amount":900}', 'malformed_arguments'],
    ['"arguments":"{\\"amount\\":1}"', 'malformed_arguments'],
    ['"arguments":{"text":"{\\"amount\\":1}"}', 'invalid_arguments'],
    [`"arguments":{"amount":1,"note":"${'x'.repeat(2 ** 20)}"}`, 'too_large'],
  ]
  for (const [params, code] of cases) {
    const { result } = await (await rawCall(url, 'pay', params)).json()
    expect(read(result)).toMatchObject({ status: 'refused', code })
  }
  expect(effects).toEqual([])
  expect(await refusals()).toEqual(cases.map(([, code]) => code))
})

test('bytes that are not UTF-8 are not read as something else', () => {
  expect(() => readMessage(Buffer.from('{"note":"café"}', 'latin1'))).toThrow(TypeError)
})
