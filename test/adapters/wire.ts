export interface Scripted {
  readonly text?: string
  readonly calls?: readonly { readonly id?: string; readonly name: string; readonly arguments: string }[]
  /** By default the response finishes normally. `dropped` is for streams, which then just stop. */
  readonly ending?: 'token limit' | 'filtered' | 'dropped'
  /** A stream's events, in place of all the above. */
  readonly events?: readonly object[]
}

interface Wire {
  whole(scripted: Scripted): string
  events(scripted: Scripted): readonly (object | string)[]
}

const fragments = (text = '') => text.match(/.{1,7}/gs) ?? []
const unlessDropped = <Event>({ ending }: Scripted, ...events: Event[]) => (ending === 'dropped' ? [] : events)
const reason = ({ ending }: Scripted, normal: string, limit: string, filtered: string) =>
  ending === 'dropped' ? undefined : ending === 'token limit' ? limit : ending === 'filtered' ? filtered : normal

/** JSON with each call's text spliced in as the model wrote it, in place of its `"@0"`. */
const spliced = (body: object, { calls = [] }: Scripted) =>
  JSON.stringify(body).replace(/"@(\d+)"/g, (_, index) => calls[index]?.arguments || '{}')

export const chatChunk = (delta: object, finish_reason: string | null = null) => ({
  id: 'chatcmpl_1',
  object: 'chat.completion.chunk',
  choices: [{ index: 0, delta, finish_reason }],
})
const chatReason = (scripted: Scripted) =>
  reason(scripted, scripted.calls ? 'tool_calls' : 'stop', 'length', 'content_filter')

const chat: Wire = {
  whole(scripted) {
    const tool_calls = scripted.calls?.map(({ id, ...call }) => ({ id, type: 'function', function: call }))
    const message = { role: 'assistant', content: scripted.text ?? null, tool_calls }
    return JSON.stringify({ choices: [{ index: 0, message, finish_reason: chatReason(scripted) }] })
  },
  events: (scripted) => [
    chatChunk({ role: 'assistant' }),
    ...fragments(scripted.text).map((content) => chatChunk({ content })),
    ...(scripted.calls ?? []).flatMap(({ id, name, arguments: text }, index) => [
      chatChunk({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] }),
      ...fragments(text).map((part) => chatChunk({ tool_calls: [{ index, function: { arguments: part } }] })),
    ]),
    ...unlessDropped<object | string>(
      scripted,
      chatChunk({}, chatReason(scripted)),
      { choices: [], usage: {} },
      '[DONE]',
    ),
  ],
}

function responseOf(scripted: Scripted) {
  const { text, calls = [], ending } = scripted
  const content = [{ type: 'output_text', text, annotations: [] }]
  return {
    id: 'resp_1',
    object: 'response',
    created_at: 1,
    model: 'scripted',
    usage: { input_tokens: 1, output_tokens: 1 },
    status: ending ? 'incomplete' : 'completed',
    incomplete_details: ending ? { reason: reason(scripted, '', 'max_output_tokens', 'content_filter') } : null,
    output: [
      ...(text ? [{ type: 'message', id: 'msg_1', role: 'assistant', status: 'completed', content }] : []),
      ...calls.map(({ id, ...call }, at) => ({
        type: 'function_call',
        id: `fc_${at}`,
        call_id: id,
        status: 'completed',
        ...call,
      })),
    ],
  }
}

const opening = (item: object) => ({ status: 'in_progress', ...('arguments' in item && { arguments: '' }) })

const responses: Wire = {
  whole: (scripted) => JSON.stringify(responseOf(scripted)),
  events(scripted) {
    const response = responseOf(scripted)
    return [
      { type: 'response.created', response: { ...response, status: 'in_progress', output: [] } },
      ...response.output.flatMap((item, output_index) => [
        { type: 'response.output_item.added', output_index, item: { ...item, ...opening(item) } },
        ...fragments('arguments' in item ? item.arguments : '').map((delta) => {
          return { type: 'response.function_call_arguments.delta', item_id: item.id, output_index, delta }
        }),
        ...fragments(item.type === 'message' ? scripted.text : '').map((delta) => {
          return { type: 'response.output_text.delta', item_id: item.id, output_index, content_index: 0, delta }
        }),
        { type: 'response.output_item.done', output_index, item },
      ]),
      ...unlessDropped(scripted, { type: `response.${response.status}`, response }),
    ]
  },
}

const message = { id: 'msg_1', type: 'message', role: 'assistant', content: [], usage: { output_tokens: 1 } }
const stopReason = (scripted: Scripted) =>
  reason(scripted, scripted.calls ? 'tool_use' : 'end_turn', 'max_tokens', 'refusal')

export const messageEvents = (blocks: readonly (readonly [object, ...object[]])[], stop_reason?: string) => [
  { type: 'message_start', message },
  ...blocks.flatMap(([content_block, ...deltas], index) => [
    { type: 'content_block_start', index, content_block },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
    { type: 'content_block_stop', index },
  ]),
  ...(stop_reason ? [{ type: 'message_delta', delta: { stop_reason }, usage: {} }, { type: 'message_stop' }] : []),
]

const anthropic: Wire = {
  whole(scripted) {
    const { text, calls = [] } = scripted
    const uses = calls.map(({ id, name }, index) => ({ type: 'tool_use', id, name, input: `@${index}` }))
    const content = [...(text ? [{ type: 'text', text }] : []), ...uses]
    return spliced({ ...message, content, stop_reason: stopReason(scripted) }, scripted)
  },
  events(scripted) {
    const said = [
      { type: 'text', text: '' },
      ...fragments(scripted.text).map((text) => ({ type: 'text_delta', text })),
    ] as const
    const uses = (scripted.calls ?? []).map(({ id, name, arguments: text }) => {
      const deltas = fragments(text).map((partial_json) => ({ type: 'input_json_delta', partial_json }))
      return [{ type: 'tool_use', id, name, input: {} }, ...deltas] as const
    })
    return messageEvents(scripted.text ? [said, ...uses] : uses, stopReason(scripted))
  },
}

const callParts = ({ calls = [] }: Scripted) =>
  calls.map(({ id, name }, index) => ({ functionCall: { id, name, args: `@${index}` }, thoughtSignature: 'c2ln' }))
const candidate = (scripted: Scripted, parts: object[], isLast: boolean) => {
  const finishReason = isLast ? reason(scripted, 'STOP', 'MAX_TOKENS', 'SAFETY') : undefined
  return spliced({ candidates: [{ content: { role: 'model', parts }, finishReason }] }, scripted)
}

const gemini: Wire = {
  whole: (scripted) =>
    candidate(scripted, [...(scripted.text ? [{ text: scripted.text }] : []), ...callParts(scripted)], true),
  events: (scripted) =>
    [...fragments(scripted.text).map((text) => ({ text })), ...callParts(scripted)].map((part, index, parts) =>
      candidate(scripted, [part], index === parts.length - 1),
    ),
}

export function wireFor(path: string): Wire {
  if (path.includes('/chat/completions')) return chat
  if (path.includes('/responses')) return responses
  return path.includes('/messages') ? anthropic : gemini
}
