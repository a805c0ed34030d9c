import type { AgentOutputItem, Model, ModelRequest } from '@openai/agents'

/** Reads a finished response, and gives the output that the runner is to see. */
export type Inspect = (
  output: AgentOutputItem[],
  finishReason: string | undefined,
  request: ModelRequest,
) => Promise<AgentOutputItem[]>

/** The SDK marks every Chat Completions call as completed, so the reason is read from the provider's own data. */
const finishReasonIn = (data: unknown): string | undefined =>
  (data as { choices?: { finish_reason?: string }[] } | undefined)?.choices?.[0]?.finish_reason ?? undefined

export function inspectedModel(model: Model, inspect: Inspect): Model {
  return {
    supportsPromptModelSelection: model.supportsPromptModelSelection,
    getRetryAdvice: model.getRetryAdvice?.bind(model),

    async getResponse(request) {
      const response = await model.getResponse(request)
      const data = response.providerData
      const finishReason = data?.choices ? (finishReasonIn(data) ?? 'none') : undefined
      return { ...response, output: await inspect(response.output, finishReason, request) }
    },

    async *getStreamedResponse(request) {
      let finishReason: string | undefined
      for await (const event of model.getStreamedResponse(request)) {
        if (event.type === 'model' && event.event?.choices) {
          finishReason = finishReasonIn(event.event) || finishReason || 'none'
        }
        if (event.type !== 'response_done') {
          yield event
          continue
        }
        const output = await inspect(event.response.output, finishReason, request)
        yield { ...event, response: { ...event.response, output: output as typeof event.response.output } }
      }
    },
  }
}
