import { isDeepStrictEqual } from 'node:util'
import {
  AIMessage,
  type AIMessageChunk,
  type ContentBlock,
  type InvalidToolCall,
  type ToolCall,
} from '@langchain/core/messages'
import { isJsonObject } from '../../envelope/json.js'
import type { FrameworkCall } from '../framework/relay.js'
import { parsedOrNothing } from '../framework/ticket.js'
import { sharedIdFault } from '../provider/faults.js'
import { finishFault } from './finish.js'

/** The model's own argument text, by call id. */
type Texts = { readonly id?: string; readonly text: string }[]

/**
 * Readies a model's message for the graph's state, which drops streamed chunks and keeps LangChain's completion of
 * cut-off JSON. It saves the text, and puts calls that LangChain could not parse among the others, to be answered.
 */
export function keepText<Message extends AIMessage>(message: Message, isForGate: (name: string) => boolean): Message {
  const isOurs = ({ name }: { name?: unknown }) => isForGate(String(name ?? ''))
  // A run that streams events leaves them among the content instead.
  const isUnparsedBlock = (block: ContentBlock) => block.type === 'invalid_tool_call' && isOurs({ name: block.name })
  const blocks = Array.isArray(message.content) ? message.content : []
  const listed = message.invalid_tool_calls?.filter(isOurs) ?? []
  const unparsed = listed.length > 0 ? listed : (blocks.filter(isUnparsedBlock) as InvalidToolCall[])
  const parsed = message.tool_calls ?? []
  if (parsed.length + unparsed.length === 0) return message

  const kept = parsed.filter(({ name }) => isForGate(name)).map(({ id }) => ({ id, text: wireText(message, id) }))
  const callseal: Texts = [
    ...kept.filter(({ text }) => text.trim() !== ''),
    ...unparsed.map(({ id, args = '' }) => ({ id, text: args })),
  ]
  const changes = {
    tool_calls: [...parsed, ...unparsed.map(asCall)],
    invalid_tool_calls: message.invalid_tool_calls?.filter((call) => !isOurs(call)),
    content: blocks.some(isUnparsedBlock)
      ? blocks.map((block) => (isUnparsedBlock(block) ? asCall(block as InvalidToolCall) : block))
      : message.content,
    response_metadata: { ...message.response_metadata, callseal },
  }
  // A checkpoint saves only the fields that are in `lc_kwargs`.
  Object.assign(message.lc_kwargs, changes)
  return Object.assign(message, changes)
}

const asCall = ({ id, name = '', args = '' }: InvalidToolCall) => ({
  type: 'tool_call',
  id,
  name,
  args: { unparsed: args },
})

export const textsOf = ({ response_metadata }: AIMessage) => (response_metadata as { callseal?: Texts }).callseal

/** Empty where the provider's package gives only parsed arguments. */
function wireText(message: AIMessage, id: string | undefined): string {
  if (id === undefined) return ''
  const chunks = (message as Partial<AIMessageChunk>).tool_call_chunks ?? []
  const first = chunks.find((chunk) => chunk.id === id)
  if (!first) return wholeText(message, id) ?? ''
  const own = chunks.filter((chunk) => (chunk.id ? chunk.id === id : chunk.index === first.index))
  return own.map(({ args }) => args ?? '').join('')
}

/** Where OpenAI's package keeps the text of a Chat Completions call, and of a Responses one. */
function wholeText({ additional_kwargs, response_metadata }: AIMessage, id: string): string | undefined {
  const { output } = response_metadata as { output?: { call_id?: string; arguments?: string }[] }
  const item = Array.isArray(output) ? output.find(({ call_id }) => call_id === id) : undefined
  return item?.arguments ?? additional_kwargs.tool_calls?.find((call) => call.id === id)?.function?.arguments
}

/** A call, with what its message still shows of the model's own text and of how the response ended. */
export function readCall({ id, name, args }: ToolCall, messages: readonly unknown[]): FrameworkCall {
  const message = messages.findLast((candidate) => AIMessage.isInstance(candidate))
  if (!message) return { id, name, input: args }
  const ids = (message.tool_calls ?? []).map((call) => call.id)
  const fault = finishFault(message) ?? sharedIdFault(id, ids)
  return { id, name, input: args, text: textOf(message, { id, name, args }), fault }
}

function textOf(message: AIMessage, { id, args }: ToolCall): string | undefined {
  const text = textsOf(message)?.find(
    (kept) => kept.id === id && (id !== undefined || kept.text === args.unparsed),
  )?.text
  if (text === undefined) return undefined
  // Where the application has edited the call since, the text is no longer what is being asked for.
  const parsed = parsedOrNothing(text)
  return !isJsonObject(parsed) || isDeepStrictEqual(parsed, args) ? text : undefined
}
