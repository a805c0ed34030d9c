// This file is also the type test: `npm run typecheck` compiles it, and it gives the SDKs our values with no cast.
import Anthropic from '@anthropic-ai/sdk'
import { type Content, GoogleGenAI } from '@google/genai'
import type { Caller, Outcome } from 'callseal'
import { messages } from 'callseal/anthropic'
import { generateContent } from 'callseal/gemini'
import { chat, responses } from 'callseal/openai'
import OpenAI from 'openai'
import { toResponseInputItems } from 'openai/lib/responses/ResponseInputItems'
import { startModel } from './model-server.js'
import type { Scripted } from './wire.js'

const model = 'scripted'
export const openai = (baseURL: string) => new OpenAI({ baseURL, apiKey: 'test', maxRetries: 0 })
export const anthropic = (baseURL: string) => new Anthropic({ baseURL, apiKey: 'test', maxRetries: 0 })
export const gemini = (baseUrl: string) =>
  new GoogleGenAI({ apiKey: 'test', vertexai: false, httpOptions: { baseUrl } })

type Options = NonNullable<Parameters<typeof chat.run>[2]>

interface Exchange {
  readonly outcomes: Outcome[]
  readonly text: string
  readonly finishReason?: string
  readonly history: readonly object[]
  readonly offered: string[]
  readonly replies: string[]
}

type Ask = (url: string, caller: Caller, options: Options) => Promise<Exchange>
/** A whole response, `stream: true`, the SDK's stream helper, or that helper's final value. */
type Mode = 'whole' | 'stream' | 'helper' | 'final'

const askChat =
  (mode: Mode): Ask =>
  async (url, caller, options) => {
    const { completions } = openai(url).chat
    const history: OpenAI.ChatCompletionMessageParam[] = []
    const request = { model, messages: history, tools: chat.tools(caller, { strict: options.strict }) }
    const result = await (mode === 'whole'
      ? chat.run(caller, await completions.create(request), options)
      : mode === 'stream'
        ? chat.run(caller, await completions.create({ ...request, stream: true }), options)
        : chat.run(caller, completions.stream(request), options))
    history.push(...result.turn, ...result.reply)
    const offered = request.tools.map((tool) => tool.function.name)
    return { ...result, history, offered, replies: result.reply.map(({ content }) => content) }
  }

const askResponses =
  (mode: Mode): Ask =>
  async (url, caller, options) => {
    const client = openai(url)
    const history: OpenAI.Responses.ResponseInput = []
    const request = { model, input: history, tools: responses.tools(caller, { strict: options.strict }) }
    const result = await (mode === 'whole'
      ? responses.run(caller, await client.responses.create(request), options)
      : mode === 'stream'
        ? responses.run(caller, await client.responses.create({ ...request, stream: true }), options)
        : responses.run(caller, client.responses.stream(request), options))
    history.push(...toResponseInputItems(result.turn), ...result.reply)
    const offered = request.tools.map(({ name }) => name)
    return { ...result, history, offered, replies: result.reply.map(({ output }) => output) }
  }

const askAnthropic =
  (mode: Mode): Ask =>
  async (url, caller, options) => {
    const api = anthropic(url).messages
    const history: Anthropic.MessageParam[] = []
    const tools = messages.tools(caller, { strict: options.strict })
    const request = { model, max_tokens: 100, messages: history, tools }
    const result = await {
      whole: async () => messages.run(caller, await api.create(request), options),
      stream: async () => messages.run(caller, await api.create({ ...request, stream: true }), options),
      helper: () => messages.run(caller, api.stream(request), options),
      final: async () => messages.run(caller, await api.stream(request).finalMessage(), options),
    }[mode]()
    history.push(...result.turn, ...result.reply)
    const replies = result.reply.flatMap(({ content }) => content.map((block) => block.content))
    return { ...result, history, offered: tools.map(({ name }) => name), replies }
  }

const askGemini =
  (mode: Mode): Ask =>
  async (url, caller, options) => {
    const { models } = gemini(url)
    const history: Content[] = []
    const tools = generateContent.tools(caller)
    const request = { model, contents: 'Hello', config: { tools } }
    const result = await (mode === 'whole'
      ? generateContent.run(caller, await models.generateContent(request), options)
      : generateContent.run(caller, await models.generateContentStream(request), options))
    history.push(...result.turn, ...result.reply)
    const offered = tools.flatMap((tool) => tool.functionDeclarations.map(({ name }) => name))
    const parts = result.reply.flatMap((content) => content.parts)
    return {
      ...result,
      history,
      offered,
      replies: parts.flatMap((part) => Object.values(part.functionResponse.response)),
    }
  }

function provider(api: string, mode: Mode, ask: (mode: Mode) => Ask, seesRawText: boolean) {
  return {
    name: `${api} (${mode})`,
    api,
    mode,
    seesRawText,
    /** One request through the real SDK, whose response goes to the adapter. */
    play: async (caller: Caller, scripted: Scripted, options: Options = {}) =>
      ask(mode)((await startModel(scripted)).url, caller, options),
  }
}

export const providers = [
  provider('chat', 'whole', askChat, true),
  provider('chat', 'stream', askChat, true),
  provider('chat', 'helper', askChat, true),
  provider('responses', 'whole', askResponses, true),
  provider('responses', 'stream', askResponses, true),
  provider('responses', 'helper', askResponses, true),
  provider('messages', 'whole', askAnthropic, false),
  provider('messages', 'stream', askAnthropic, true),
  provider('messages', 'helper', askAnthropic, true),
  provider('messages', 'final', askAnthropic, true),
  provider('generateContent', 'whole', askGemini, false),
  provider('generateContent', 'stream', askGemini, false),
]

export function play(name: string, ...args: Parameters<(typeof providers)[number]['play']>) {
  const found = providers.find((each) => each.name === name)
  if (!found) throw new Error(`There is no provider called ${name}.`)
  return found.play(...args)
}
