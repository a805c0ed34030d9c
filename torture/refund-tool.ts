import { Agent, request } from 'node:http'
import { json } from 'node:stream/consumers'
import { allow, defineTool, deny, requireApproval, ToolFailure } from 'callseal'
import { z } from 'zod'
import type { Protection } from './protections.js'
import { APPROVAL_ABOVE, BUDGET, monotonic, SETTLE_AFTER_MS, TIMEOUT_MS } from './world.js'

/** An ordinary tool, as an application would write it. It ignores its abort signal, so results do come late. */
export function refundTool(port: number, without: readonly Protection[]) {
  const agent = new Agent({ keepAlive: true })
  const ask = (route: string, query: unknown) =>
    new Promise<{ refundable: number; refund_id?: string }>((resolve, reject) => {
      const path = `/${route}/${encodeURIComponent(JSON.stringify(query))}`
      request({ host: '127.0.0.1', port, path, agent, method: 'POST' }, (response) => resolve(json(response) as never))
        .on('error', reject)
        .end()
    })

  return defineTool({
    name: 'refund_order',
    description: 'Refund part of an order.',
    effect: 'write',
    input: z.object({ ticket_id: z.string(), order_id: z.string(), amount: z.int(), note: z.string() }),
    output: z.object({ refund_id: z.string() }),
    inert: ['note'],
    resource: ({ args }) => args.order_id,
    load: ({ args }) => ask('order', args.order_id),
    authorize: ({ args }) =>
      args.amount <= APPROVAL_ABOVE || without.includes('approvals')
        ? allow()
        : requireApproval({ roles: ['manager'] }),
    check: ({ args, facts }) => (args.amount <= facts.refundable ? allow() : deny('More than the balance.')),
    review: ({ args, facts }) => ({ summary: `Refund ${args.amount}`, facts: { refundable: facts.refundable } }),
    budgets: [{ name: 'refunds', per: 'actor', windowMs: 86_400_000, limit: BUDGET, cost: ({ args }) => args.amount }],
    timeoutMs: TIMEOUT_MS,
    settleAfterMs: SETTLE_AFTER_MS,
    async execute({ args, actor, idempotencyKey: key }) {
      const { ticket_id: ticketId, order_id: orderId, amount, note } = args
      const sender = { actorId: actor.id, exchangeId: actor.attributes?.exchangeId, sentAt: monotonic() }
      const { refund_id } = await ask('refund', { key, ticketId, orderId, amount, note, ...sender }).catch((error) => {
        throw without.includes('unknowns') ? new ToolFailure('The connection broke.') : error
      })
      if (refund_id) return { refund_id }
      if (without.includes('results')) return { refund_id: 'none' }
      throw new ToolFailure('The payment was declined.')
    },
    async reconcile({ idempotencyKey }) {
      if (without.includes('recovery')) return { status: 'unknown' }
      const { refund_id } = await ask('find', idempotencyKey)
      return refund_id ? { status: 'succeeded', output: { refund_id } } : { status: 'failed' }
    },
  })
}
