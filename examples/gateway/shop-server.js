// An ordinary MCP server, which trusts whoever calls it. Every rule is in callseal.yaml.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { McpServer } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'
import { z } from 'zod'

const DATA = process.env.SHOP_DATA ?? 'shop-data.json'
const ORDERS = new Map([
  ['ord_1001', { total_minor: 4_500, currency: 'EUR', customer_email: 'buyer-1001@example.com' }],
  ['ord_1002', { total_minor: 18_000, currency: 'EUR', customer_email: 'buyer-1002@example.com' }],
])

const refunds = () => (existsSync(DATA) ? JSON.parse(readFileSync(DATA, 'utf8')) : [])
const answer = (data) => ({ content: [{ type: 'text', text: JSON.stringify(data) }], structuredContent: data })

function getOrder({ order_id }) {
  const order = ORDERS.get(order_id)
  if (!order) return { isError: true, content: [{ type: 'text', text: 'There is no such order.' }] }
  const refunded = refunds().reduce((sum, refund) => sum + (refund.order_id === order_id ? refund.amount_minor : 0), 0)
  return answer({ order_id, ...order, refundable: order.total_minor - refunded })
}

function refundOrder(request) {
  const earlier = refunds()
  const refund_id = `ref_${earlier.length + 1}`
  writeFileSync(DATA, JSON.stringify([...earlier, { refund_id, ...request }]))
  return answer({ refund_id, amount_minor: request.amount_minor })
}

function saveReport({ path, text }) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, text)
  return answer({ saved: path })
}

serveStdio(() => {
  const server = new McpServer({ name: 'shop', version: '1.0.0' })
  const tool = (name, description, input, handler, output) =>
    server.registerTool(
      name,
      { description, inputSchema: z.object(input), outputSchema: output && z.object(output) },
      handler,
    )

  tool('get_order', 'Look up an order.', { order_id: z.string() }, getOrder, {
    order_id: z.string(),
    total_minor: z.int(),
    refundable: z.int(),
    currency: z.string(),
    customer_email: z.string(),
  })
  tool(
    'refund_order',
    'Refund part or all of an order. Amounts are in cents.',
    {
      order_id: z.string(),
      amount_minor: z.int().min(1),
      customer_note: z.string().optional(),
      request_id: z.string(),
    },
    refundOrder,
  )
  tool('find_refund', 'Say whether a request led to a refund.', { request_id: z.string() }, ({ request_id }) =>
    answer({ found: refunds().some((refund) => refund.request_id === request_id) }),
  )
  tool('save_report', 'Save a text file at an absolute path.', { path: z.string(), text: z.string() }, saveReport)
  tool('delete_customer', "Forget an order's customer.", { order_id: z.string() }, ({ order_id }) =>
    answer({ deleted: ORDERS.delete(order_id) }),
  )
  return server
})
