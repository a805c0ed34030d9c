// An MCP server whose tool list is a file, served two tools to a page. It notes each call in calls.log before it acts.
import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'

if (existsSync('stay-down')) process.exit(1)

const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }))
const note = (entry) => appendFileSync('calls.log', `${JSON.stringify({ ...entry, pid: process.pid })}\n`)
const answer = (value) => ({ result: { content: [{ type: 'text', text: JSON.stringify(value) }] } })

const behaviours = {
  hang: () => undefined,
  env: () => answer(process.env),
  reply: (args) => args.with,
  announce() {
    send({ method: 'notifications/tools/list_changed' })
    return answer('announced')
  },
}

const handlers = {
  initialize: ({ protocolVersion }) => ({
    result: {
      protocolVersion,
      capabilities: { tools: { listChanged: true } },
      serverInfo: { name: 's', version: '1' },
    },
  }),
  'tools/list'({ cursor }) {
    const tools = JSON.parse(readFileSync('tools.json', 'utf8'))
    // The first cursor is the empty text, which is a cursor all the same.
    const start = cursor === undefined ? 0 : cursor === '' ? 2 : Number(cursor)
    const nextCursor = start + 2 >= tools.length ? undefined : start === 0 ? '' : String(start + 2)
    return { result: { tools: tools.slice(start, start + 2), nextCursor } }
  },
  'tools/call'({ name, arguments: args }) {
    note({ name, args })
    return (behaviours[name] ?? answer)(args)
  },
  'notifications/cancelled': () => note({ cancelled: true }),
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params = {} } = JSON.parse(line)
  const unknown = id !== undefined && { error: { code: -32601, message: 'Method not found' } }
  const reply = method in handlers ? handlers[method](params) : unknown
  if (reply) send({ id, ...reply })
}
