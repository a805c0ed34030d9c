// An MCP server with as many read tools as its argument says, each with a schema of its own.
import { Server } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'

const tools = Array.from({ length: Number(process.argv[2]) }, (_, index) => ({
  name: `get_${index}`,
  description: 'Look up an order.',
  inputSchema: {
    type: 'object',
    properties: { order_id: { type: 'string', maxLength: 40 }, [`filter_${index}`]: { enum: ['open', 'paid'] } },
    required: ['order_id'],
  },
}))

serveStdio(() => {
  const server = new Server({ name: 'upstream', version: '1.0.0' }, { capabilities: { tools: {} } })
  server.setRequestHandler('tools/list', () => ({ tools }))
  server.setRequestHandler('tools/call', ({ params }) => ({
    content: [{ type: 'text', text: JSON.stringify({ ...params.arguments, total_minor: 4500 }) }],
  }))
  return server
})
