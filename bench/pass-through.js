// The least that a gateway on the same SDK could do: hand each request to the server that its arguments start.
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { Server } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'

const identity = { name: 'pass-through', version: '1.0.0' }
const client = new Client(identity)
await client.connect(new StdioClientTransport({ command: process.execPath, args: process.argv.slice(2) }))
process.stdin.on('end', () => client.close())

serveStdio(() => {
  const server = new Server(identity, { capabilities: { tools: {} } })
  server.setRequestHandler('tools/list', () => client.listTools())
  server.setRequestHandler('tools/call', ({ params }) => client.callTool(params))
  return server
})
