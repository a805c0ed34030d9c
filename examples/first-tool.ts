import { allow, createGate, defineTool, renderOutcome, requireApproval } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import { z } from 'zod'

const refundOrder = defineTool({
  name: 'refund_order',
  description: 'Refund an order, in cents.',
  effect: 'write',
  input: z.object({ order_id: z.string().max(40), amount: z.int().positive() }),
  output: z.object({ refund_id: z.string() }),
  authorize: ({ args }) => (args.amount <= 5_000 ? allow() : requireApproval({ roles: ['manager'] })),
  execute: ({ idempotencyKey }) => ({ refund_id: idempotencyKey }), // call your payment service here
})

const gate = createGate({ service: 'support-bot', tools: [refundOrder], store: sqliteStore('callseal.db') })
const caller = gate.caller({ actor: { id: 'usr_204', tenantId: 'blue', roles: ['agent'] } }) // from your sign-in

const call = { name: 'refund_order', arguments: '{"order_id":"A-1","amount":9000}' } // from the model
const held = await caller.call(call)
if (held.approval) {
  const approver = { id: 'usr_310', tenantId: 'blue', roles: ['manager'] }
  await gate.approve(held.operationId, { approver, digest: held.approval.digest })
}
console.log(renderOutcome(await caller.call(call))) // runs it
console.log(renderOutcome(await caller.call(call))) // replays the result, and pays nothing
await gate.close()
