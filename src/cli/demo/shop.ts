import { z } from 'zod'
import { type Actor, allow, defineTool, deny, requireApproval } from '../../index.js'
import { Payments } from './payments.js'

export const actors = {
  agent: { id: 'usr_204', tenantId: 'tenant_blue', roles: ['support_agent'] },
  manager: { id: 'usr_310', tenantId: 'tenant_blue', roles: ['manager'] },
  otherTenantAgent: { id: 'usr_877', tenantId: 'tenant_green', roles: ['support_agent'] },
} as const satisfies Record<string, Actor>

const ORDERS = [
  { tenantId: 'tenant_blue', order_id: 'ord_1001', item: 'Desk lamp', paid_minor: 4_900, charge: 'ch_1' },
  { tenantId: 'tenant_blue', order_id: 'ord_1002', item: 'Standing desk', paid_minor: 64_000, charge: 'ch_2' },
  { tenantId: 'tenant_blue', order_id: 'ord_1003', item: 'Cable tray', paid_minor: 3_500, charge: 'ch_3' },
  { tenantId: 'tenant_blue', order_id: 'ord_1004', item: 'Office chair', paid_minor: 28_000, charge: 'ch_4' },
  { tenantId: 'tenant_green', order_id: 'ord_2001', item: 'Monitor arm', paid_minor: 12_000, charge: 'ch_5' },
]

const dollars = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' })
export const money = (minor: number): string => dollars.format(minor / 100)

const orderId = z
  .string()
  .max(16)
  .regex(/^ord_\d+$/)

/** A shop with the orders of two tenants, a payment service with empty books, and the support agent's tools. */
export function createShop() {
  const payments = new Payments()
  const orders = {
    find(tenantId: string, id: string) {
      const order = ORDERS.find((candidate) => candidate.tenantId === tenantId && candidate.order_id === id)
      return order && { ...order, refundable_minor: order.paid_minor - payments.refundedOn(order.charge) }
    },
  }

  const getOrder = defineTool({
    name: 'get_order',
    description: 'Look up an order, and how much of it can still be refunded. Amounts are in US cents.',
    effect: 'read',
    input: z.object({ order_id: orderId }),
    output: z.object({ order_id: z.string(), item: z.string(), paid_minor: z.int(), refundable_minor: z.int() }),
    resource: ({ args }) => `order:${args.order_id}`,
    load: ({ args, actor }) => orders.find(actor.tenantId, args.order_id),
    authorize: ({ actor }) =>
      actor.roles.includes('support_agent') ? allow() : deny('Only support agents see orders.'),
    execute: ({ facts }) => facts,
  })

  // #region refund
  const refundOrder = defineTool({
    name: 'refund_order',
    description: 'Refund part or all of an order. Amounts are in US cents.',
    effect: 'write',
    input: z.object({
      order_id: orderId,
      amount_minor: z.int().min(1).max(1_000_000),
      currency: z.enum(['USD']),
      reason: z.enum(['damaged', 'late', 'duplicate', 'other']),
      customer_note: z.string().max(500).optional(),
    }),
    output: z.object({ refund_id: z.string(), amount_minor: z.int(), status: z.enum(['refunded']) }),
    inert: ['customer_note'],
    resource: ({ args }) => `order:${args.order_id}`,
    load: ({ args, actor }) => orders.find(actor.tenantId, args.order_id),
    authorize: ({ args, actor }) => {
      if (!actor.roles.includes('support_agent')) return deny('Only support agents issue refunds.')
      if (args.amount_minor <= 5000) return allow()
      return requireApproval({ roles: ['manager'], reason: 'Refunds over $50 need a manager.' })
    },
    check: ({ args, facts }) =>
      args.amount_minor <= facts.refundable_minor ? allow() : deny(`Only ${money(facts.refundable_minor)} is left.`),
    review: ({ args, facts }) => ({
      summary: `Refund ${money(args.amount_minor)} on ${args.order_id}`,
      facts: { item: facts.item, refundable: money(facts.refundable_minor) },
    }),
    execute: ({ args: { amount_minor, customer_note }, facts, idempotencyKey }) =>
      payments.refund({ charge: facts.charge, amount_minor, note: customer_note, idempotencyKey }),
    reconcile: async ({ idempotencyKey }) => {
      const refund = await payments.find(idempotencyKey)
      return refund ? { status: 'succeeded', output: refund } : { status: 'failed' }
    },
  })
  // #endregion

  return { orders, payments, getOrder, refundOrder, tools: [getOrder, refundOrder] as const }
}

export type Shop = ReturnType<typeof createShop>
