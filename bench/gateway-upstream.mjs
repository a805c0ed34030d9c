// A minimal MCP server with as many tools as its argument says. Each answers at once.
import { createInterface } from 'node:readline'

const tools = Array.from({ length: Number(process.argv[2]) }, (_, index) => ({
  name: `get_${index}`,
  description: `Looks up a record of kind ${index}.`,
  inputSchema: {
    type: 'object',
    properties: {
      id: { type: 'string', maxLength: 40 },
      limit: { type: 'integer', minimum: 1, maximum: 100 },
      fields: { type: 'array', items: { enum: ['name', 'status', 'total'] } },
    },
    required: ['id'],
  },
}))

const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 'records', version: '1' },
  }),
  'tools/list': () => ({ tools }),
  'tools/call': (params) => ({ content: [{ type: 'text', text: `Record ${params.arguments.id} is open.` }] }),
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result: results[method](params) }))
}
