// The tools, resources and prompts that the conformance scenarios ask for by name.
import { setTimeout as sleep } from 'node:timers/promises'
import { ResourceNotFoundError, Server } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=='
const SILENCE = 'UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA='
const text = (text) => ({ type: 'text', text })
const image = { type: 'image', data: PIXEL, mimeType: 'image/png' }
const embedded = (uri) => ({ type: 'resource', resource: { uri, mimeType: 'text/plain', text: 'Embedded text.' } })
const fromUser = (...parts) => ({ messages: parts.map((content) => ({ role: 'user', content })) })

const tools = {
  test_simple_text: () => ({ content: [text('Simple text.')] }),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: 'audio', data: SILENCE, mimeType: 'audio/wav' }] }),
  test_embedded_resource: () => ({ content: [embedded('test://embedded-resource')] }),
  test_multiple_content_types: () => ({ content: [text('Mixed.'), image, embedded('test://mixed-content-resource')] }),
  test_error_handling: () => ({ isError: true, content: [text('This tool always fails.')] }),
  async test_tool_with_progress({ mcpReq }) {
    const progressToken = mcpReq._meta?.progressToken
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress, total: 100 } })
      await sleep(50)
    }
    return { content: [text('Done.')] }
  },
  test_trigger_tool_change(_, server) {
    if (tools.test_vanishing) delete tools.test_vanishing
    else tools.test_vanishing = tools.test_simple_text
    return server.sendToolListChanged().then(tools.test_simple_text)
  },
  test_trigger_prompt_change: (_, server) => server.sendPromptListChanged().then(tools.test_simple_text),
}
for (const name of [
  'test_vanishing',
  'test_logging_tool',
  'test_streaming_elicitation',
  'test_input_required_result_elicitation',
  'test_input_required_result_request_state',
  'test_input_required_result_tampered_state',
  'test_input_required_result_capabilities',
])
  tools[name] = tools.test_simple_text

const resources = {
  'test://static-text': { mimeType: 'text/plain', text: 'Static text.' },
  'test://static-binary': { mimeType: 'image/png', blob: PIXEL },
}

const prompts = {
  test_simple_prompt: () => fromUser(text('A simple prompt.')),
  test_prompt_with_arguments: ({ arg1, arg2 }) => fromUser(text(`arg1='${arg1}', arg2='${arg2}'`)),
  test_prompt_with_embedded_resource: ({ resourceUri }) => fromUser(embedded(resourceUri), text('Read it.')),
  test_prompt_with_image: () => fromUser(image, text('Look at it.')),
}

const named = (name) => ({ name, description: `The fixture ${name}.` })

function read(uri) {
  const id = /^test:\/\/template\/(\w+)\/data$/.exec(uri)?.[1]
  const found = id ? { mimeType: 'application/json', text: JSON.stringify({ id }) } : resources[uri]
  if (!found) throw new ResourceNotFoundError(uri)
  return { contents: [{ uri, ...found }] }
}

serveStdio(() => {
  const changing = { listChanged: true }
  const capabilities = { tools: changing, prompts: changing, resources: {}, completions: {} }
  const server = new Server({ name: 'fixtures', version: '1' }, { capabilities })
  const handlers = {
    'tools/list': () => ({
      tools: Object.keys(tools).map((name) => ({ ...named(name), inputSchema: { type: 'object' } })),
    }),
    'tools/call': ({ params }, context) => tools[params.name](context, server),
    'resources/list': () => ({ resources: Object.keys(resources).map((uri) => ({ ...named(uri), uri })) }),
    'resources/templates/list': () => ({
      resourceTemplates: [{ ...named('data'), uriTemplate: 'test://template/{id}/data' }],
    }),
    'resources/read': ({ params }) => read(params.uri),
    'prompts/list': () => ({ prompts: Object.keys(prompts).map(named) }),
    'prompts/get': ({ params }) => prompts[params.name](params.arguments),
    'completion/complete': () => ({ completion: { values: ['paris', 'park'] } }),
  }
  for (const [method, handler] of Object.entries(handlers)) server.setRequestHandler(method, handler)
  return server
})
