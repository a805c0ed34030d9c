// An MCP server that only lists the tools in the file that it is given. With EXPECTED set, it wants that TOKEN.
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'

if (process.env.EXPECTED !== process.env.TOKEN) process.exit(1)
const results = {
  initialize: {
    protocolVersion: '2025-06-18',
    capabilities: { tools: {} },
    serverInfo: { name: 'list', version: '1' },
  },
  'tools/list': { tools: JSON.parse(readFileSync(process.argv[2], 'utf8')) },
}
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line)
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result: results[method] ?? {} }))
}
