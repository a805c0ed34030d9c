import { isDeepStrictEqual } from 'node:util'
import { AIMessage, type AIMessageChunk, type ToolCall } from '@langchain/core/messages'
import { sharedIdFault } from '../framework/faults.js'
import type { FrameworkCall } from '../framework/relay.js'
import { parsedOrNothing } from '../framework/ticket.js'
import { incomplete } from '../provider/run.js'

/** Each provider's package has its own name for the finish reason. */
const FINISH_FIELDS = ['finish_reason', 'finishReason', 'stop_reason', 'stopReason', 'done_reason', 'status']

/** Repeated, since LangChain joins the text of a reason that a stream sends twice. */
const FINISHED = /^(?:stop_sequence|stop|tool_calls?|tool_use|end_turn|completed?)+$/i

/** LangChain sets aside calls that it cannot parse, and answers none of them. This puts them among the others. */
export function withUnparsedCalls(message: AIMessage, isForGate: (name: string) => boolean): AIMessage {
  const calls = message.tool_calls ?? []
  const unparsed = (message.invalid_tool_calls ?? [])
    .filter(({ id, name = '' }) => isForGate(name) && !calls.some((call) => call.id === id))
    .map(({ id, name = '', args }): ToolCall => ({ type: 'tool_call', id, name, args: { unparsed: args ?? '' } }))
  if (unparsed.length === 0) return message
  // Changed in place, since a copy would lose the streamed chunks. A checkpoint saves `lc_kwargs`.
  message.tool_calls = [...calls, ...unparsed]
  message.lc_kwargs.tool_calls = message.tool_calls
  return message
}

/** A call, with what its message still shows of the model's own text and of how the response ended. */
export function readCall({ id, name, args }: ToolCall, messages: readonly unknown[]): FrameworkCall {
  const message = messages.findLast((candidate) => AIMessage.isInstance(candidate))
  if (!message) return { id, name, input: args }
  const details: Record<string, unknown> = { ...message.additional_kwargs, ...message.response_metadata }
  const unfinished = FINISH_FIELDS.map((field) => details[field]).find(
    (reason): reason is string => typeof reason === 'string' && reason !== '' && !FINISHED.test(reason),
  )
  const ids = (message.tool_calls ?? []).map((call) => call.id)
  const fault = unfinished ? incomplete(unfinished) : sharedIdFault(id, ids)
  return { id, name, input: args, text: textOf(message, { id, name, args }), fault }
}

function textOf(message: AIMessage, { id, args }: ToolCall): string | undefined {
  const unparsed = message.invalid_tool_calls?.find((call) => call.id === id)
  if (unparsed) return unparsed.args
  if (id === undefined) return undefined
  const chunks = (message as Partial<AIMessageChunk>).tool_call_chunks ?? []
  const first = chunks.find((chunk) => chunk.id === id)
  const isOwn = (chunk: (typeof chunks)[number]) => (chunk.id ? chunk.id === id : chunk.index === first?.index)
  const text = first
    ? chunks.reduce((joined, chunk) => (isOwn(chunk) ? joined + (chunk.args ?? '') : joined), '')
    : message.additional_kwargs.tool_calls?.find((call) => call.id === id)?.function?.arguments
  if (typeof text !== 'string' || text.trim() === '') return undefined
  // Where the application has edited the call since, the text is no longer what is being asked for.
  const parsed = parsedOrNothing(text)
  return parsed === undefined || isDeepStrictEqual(parsed, args) ? text : undefined
}
