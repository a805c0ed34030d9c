import type { AgentOutputItem, Model, ModelRequest } from '@openai/agents'

/** An output item as the Responses API writes it. */
export interface WireItem {
  readonly type: string
  readonly call_id: string
  readonly name: string
  readonly arguments: string
}

export const callsIn = (items: Iterable<WireItem>): AgentOutputItem[] =>
  [...items]
    .filter(({ type }) => type === 'function_call')
    .map(({ call_id, name, arguments: text }) => ({ type: 'function_call', callId: call_id, name, arguments: text }))

type Fetch = (request: ModelRequest, ...rest: unknown[]) => Promise<{ output?: WireItem[] }>

const watched = new WeakSet<Model>()
const fetched = new WeakMap<ModelRequest, WireItem[] | undefined>()

/**
 * The SDK's Responses model throws on a whole response that is incomplete, and its error holds none of the calls. They
 * show only in its protected `_fetchResponse`. A model without that method is left as it is.
 */
export function watchResponses(model: Model & { _fetchResponse?: Fetch }): void {
  const fetchResponse = model._fetchResponse
  if (!fetchResponse || watched.has(model)) return
  watched.add(model)
  model._fetchResponse = async function (request, ...rest) {
    const response = await fetchResponse.call(this, request, ...rest)
    fetched.set(request, response.output)
    return response
  }
}

export const fetchedCalls = (request: ModelRequest): AgentOutputItem[] => callsIn(fetched.get(request) ?? [])
