import { BaseCallbackHandler } from '@langchain/core/callbacks/base'
import { CallbackManager } from '@langchain/core/callbacks/manager'
import type { AIMessage } from '@langchain/core/messages'
import type { ChatGeneration } from '@langchain/core/outputs'
import { ensureConfig } from '@langchain/core/runnables'
import { type Fault, incomplete } from '../provider/faults.js'

/** Each provider's package has its own name for the finish reason. */
const FINISH_FIELDS = ['finish_reason', 'finishReason', 'stop_reason', 'stopReason', 'done_reason', 'status']

/** Repeated, since LangChain joins the text of a reason that a stream sends twice. */
const FINISHED = /^(?:stop_sequence|stop|tool_calls?|tool_use|end_turn|completed?)+$/i

export function finishFault(message: AIMessage): Fault {
  const details: Record<string, unknown> = { ...message.additional_kwargs, ...message.response_metadata }
  const reasons = FINISH_FIELDS.map((field) => details[field]).filter((reason) => typeof reason === 'string')
  // OpenAI's package passes on every reason, so there the lack of one means a stream that broke.
  if (!reasons.some(Boolean) && details.model_provider === 'openai') return incomplete()
  const unfinished = reasons.find((reason) => reason && !FINISHED.test(reason))
  return unfinished ? incomplete(unfinished) : undefined
}

/** In a run that streams, LangChain shows the finish reason only to callbacks. This puts it on the message. */
export async function withFinishReason<Response>(invoke: () => Response | Promise<Response>): Promise<Response> {
  const { callbacks } = ensureConfig()
  if (!(callbacks instanceof CallbackManager)) return invoke()
  const handler = BaseCallbackHandler.fromMethods({
    handleLLMEnd({ generations }) {
      for (const { message, generationInfo = {} } of generations.flat() as Partial<ChatGeneration>[]) {
        const reasons = Object.entries(generationInfo).filter(([field]) => FINISH_FIELDS.includes(field))
        if (message) message.response_metadata = { ...Object.fromEntries(reasons), ...message.response_metadata }
      }
    },
  })
  handler.awaitHandlers = true
  callbacks.addHandler(handler)
  try {
    return await invoke()
  } finally {
    callbacks.removeHandler(handler)
  }
}
