import { messages } from 'callseal/anthropic'
import { chat } from 'callseal/openai'
import { expect, test } from 'vitest'
import { openBank } from './bank.js'
import { startModel } from './model-server.js'
import { anthropic, openai, play } from './providers.js'
import { chatChunk, messageEvents } from './wire.js'

const opening = '{"to":"a","amount":'
const delta = (index: number | undefined, id: string | undefined, name: string | undefined, text: string) => ({
  index,
  id,
  function: { name, arguments: text },
})
const chunksOf = (deltas: readonly object[]) => [
  ...deltas.map((each) => chatChunk({ tool_calls: [each] })),
  chatChunk({}, 'tool_calls'),
]
const _ = undefined

test.for(
  Object.entries({
    'one index for all': [
      delta(0, 'a', 'pay', opening),
      delta(0, _, _, '1}'),
      delta(0, 'b', 'pay', opening),
      delta(0, _, _, '2}'),
    ],
    'no index': [delta(_, 'a', 'pay', opening), delta(_, _, _, '1}'), delta(_, 'b', 'pay', `${opening}2}`)],
    'calls that take turns': [
      delta(0, 'a', 'pay', opening),
      delta(1, 'b', 'pay', opening),
      delta(0, _, _, '1}'),
      delta(1, _, _, '2}'),
    ],
    'the id and name on every fragment': [
      delta(0, 'a', 'pay', ''),
      delta(0, 'a', 'pay', `${opening}1}`),
      delta(1, 'b', 'pay', `${opening}2}`),
    ],
    'whole calls with no index and empty ids': [
      delta(_, '', 'pay', `${opening}1}`),
      delta(_, '', 'pay', `${opening}2}`),
    ],
  }),
)('a compatible server may stream %s', async ([, deltas]) => {
  const bank = openBank()
  await play('chat (stream)', bank.caller(), { events: chunksOf(deltas) })
  expect(bank.payments.map(({ amount }) => amount)).toEqual([1, 2])
})

test('G1 two objects under one call are not split', async () => {
  const bank = openBank()
  const events = chunksOf([delta(0, 'a', 'pay', `${opening}1}`), delta(0, _, _, `${opening}2}`)])
  await play('chat (stream)', bank.caller(), { events })
  expect(await bank.refusals()).toEqual(['malformed_arguments'])
  expect(bank.payments).toEqual([])
})

test("G1 a proxy's closing `stop` does not hide the token limit", async () => {
  const bank = openBank()
  const events = [chatChunk({ tool_calls: [delta(0, 'a', 'pay', `${opening}1}`)] }, 'length'), chatChunk({}, 'stop')]
  await play('chat (stream)', bank.caller(), { events })
  expect(await bank.refusals()).toEqual(['incomplete_call'])
  expect(bank.payments).toEqual([])
})

test('G1 an error late in a stream is thrown, and the calls before it do not run', async () => {
  const bank = openBank()
  const events = [...chunksOf([delta(0, 'a', 'pay', `${opening}1}`)]), { error: { message: 'Overloaded' } }]
  await expect(play('chat (stream)', bank.caller(), { events })).rejects.toThrow('Overloaded')
  expect(bank.payments).toEqual([])
})

test("a streamed turn keeps the server's reasoning and signatures", async () => {
  const call = { ...delta(0, 'a', 'pay', `${opening}1}`), extra_content: { signature: 'c2ln' } }
  const events = [
    chatChunk({ reasoning_content: 'Let me ' }),
    chatChunk({ reasoning_content: 'pay.' }),
    ...chunksOf([call]),
  ]
  const { history } = await play('chat (stream)', openBank().caller(), { events })
  expect(history[0]).toEqual({
    role: 'assistant',
    content: null,
    reasoning_content: 'Let me pay.',
    tool_calls: [{ id: 'a', type: 'function', function: call.function, extra_content: call.extra_content }],
  })
})

test("a streamed Anthropic turn is the one that the SDK's helper builds", async () => {
  const json = (partial_json: string) => ({ type: 'input_json_delta', partial_json })
  const blocks = [
    [
      { type: 'thinking', thinking: '' },
      { type: 'thinking_delta', thinking: 'Hm.' },
      { type: 'signature_delta', signature: 'c2ln' },
    ],
    [
      { type: 'text', text: '' },
      { type: 'text_delta', text: 'So.' },
      { type: 'citations_delta', citation: { url: 'u' } },
    ],
    [{ type: 'server_tool_use', id: 's1', name: 'web_search', input: {} }, json('{"query":"q"}')],
    [{ type: 'tool_use', id: 'c1', name: 'pay', input: {} }, json(''), json(opening), json('1}')],
  ] as const
  const { url } = await startModel({ events: messageEvents(blocks, 'tool_use') })
  const stream = anthropic(url).messages.stream({ model: 'scripted', max_tokens: 1, messages: [] })
  const { turn, outcomes } = await messages.run(openBank().caller(), stream)
  expect(turn).toEqual([{ role: 'assistant', content: (await stream.finalMessage()).content }])
  expect(outcomes).toMatchObject([{ status: 'succeeded' }])
})

test('a helper stream that has ended is an error, where reading it would hang', async () => {
  const { url } = await startModel({ text: 'Hello.' })
  const stream = openai(url).chat.completions.stream({ model: 'scripted', messages: [] })
  await stream.done()
  await expect(chat.run(openBank().caller(), stream)).rejects.toThrow(/already ended/)
})

test('G1 a stream that says it is done and is then cut off runs nothing', async () => {
  const bank = openBank()
  async function* chunks() {
    yield* chunksOf([delta(0, 'a', 'pay', `${opening}1}`)])
    yield chatChunk({ tool_calls: [delta(1, 'b', 'pay', `${opening}2}`)] }, 'length')
    yield chatChunk({}, 'stop')
  }
  expect(await chat.run(bank.caller(), chunks())).toMatchObject({ finishReason: 'length' })
  expect(await bank.refusals()).toEqual(['incomplete_call', 'incomplete_call'])
  expect(bank.payments).toEqual([])
})
