// A pass-through on the same SDK as the gateway, which checks and records nothing.
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { Server } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'

const client = new Client({ name: 'bare', version: '1' })
await client.connect(new StdioClientTransport({ command: process.execPath, args: process.argv.slice(2) }))
process.stdin.on('end', () => client.close())

serveStdio(() => {
  const server = new Server({ name: 'bare', version: '1' }, { capabilities: { tools: {} } })
  server.setRequestHandler('tools/list', () => client.listTools())
  server.setRequestHandler('tools/call', ({ params }) => client.callTool(params))
  return server
})
