import type { AgentOutputItem, Model, ModelRequest, ModelResponse } from '@openai/agents'
import { callsIn, fetchedCalls, type WireItem, watchResponses } from './cut-off.js'

/** Reads a finished response, and gives the output that the runner is to see. */
export type Inspect = (
  output: AgentOutputItem[],
  finishReason: string | undefined,
  request: ModelRequest,
) => Promise<AgentOutputItem[]>

/** The SDK marks every Chat Completions call as completed, so the reason is read from the provider's own data. */
const finishReasonIn = (data: unknown): string | undefined =>
  (data as { choices?: { finish_reason?: string }[] } | undefined)?.choices?.[0]?.finish_reason ?? undefined

const statusIn = (data: ModelResponse['providerData']): string | undefined =>
  data?.object === 'response' ? data.status : undefined

export function inspectedModel(model: Model, inspect: Inspect): Model {
  watchResponses(model)
  return {
    supportsPromptModelSelection: model.supportsPromptModelSelection,
    getRetryAdvice: model.getRetryAdvice?.bind(model),

    async getResponse(request) {
      const response = await model.getResponse(request).catch(async (error) => {
        await inspect(fetchedCalls(request), 'incomplete', request)
        throw error
      })
      const data = response.providerData
      const finishReason = data?.choices ? (finishReasonIn(data) ?? 'none') : statusIn(data)
      return { ...response, output: await inspect(response.output, finishReason, request) }
    },

    async *getStreamedResponse(request) {
      let finishReason: string | undefined
      // The Responses model gives no `response_done` for a response that is cut off.
      const unfinished = new Map<number, WireItem>()
      try {
        for await (const event of model.getStreamedResponse(request)) {
          if (event.type === 'response_done') {
            unfinished.clear()
            const { response } = event
            const output = await inspect(response.output, finishReason ?? statusIn(response.providerData), request)
            yield { ...event, response: { ...response, output: output as typeof response.output } }
            continue
          }
          const raw = event.type === 'model' ? event.event : undefined
          if (raw?.choices) finishReason = finishReasonIn(raw) || finishReason || 'none'
          if (raw?.item) unfinished.set(raw.output_index, raw.item)
          yield event
        }
      } finally {
        await inspect(callsIn(unfinished.values()), 'incomplete', request)
      }
    },
  }
}
