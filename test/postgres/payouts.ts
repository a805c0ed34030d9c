import { allow, createGate, defineTool, type GateOptions, requireApproval, type Store } from 'callseal'
import { z } from 'zod'

export const clerk = { id: 'usr_1', tenantId: 'blue', roles: ['clerk'] }
export const manager = { id: 'usr_2', tenantId: 'blue', roles: ['manager'] }

/** A gate with one tool. Payouts above 100 need a manager, and each clerk has 1,000 a day. */
export function payouts(store: Store, paid: number[] = [], options: Partial<GateOptions> = {}, timing = {}) {
  const pay = defineTool({
    name: 'pay',
    description: 'Pay an amount.',
    effect: 'write',
    input: z.object({ amount: z.int(), memo: z.string().optional() }),
    output: z.object({ number: z.int() }),
    authorize: ({ args }) => (args.amount <= 100 ? allow() : requireApproval({ roles: ['manager'] })),
    budgets: [{ name: 'pay', per: 'actor', windowMs: 86_400_000, limit: 1_000, cost: ({ args }) => args.amount }],
    execute: ({ args }) => ({ number: paid.push(args.amount) }),
    reconcile: () => ({ status: 'failed' }),
    ...timing,
  })
  const gate = createGate({ service: 'payouts', tools: [pay], store, ...options })
  const send = (amount: number, { actor = clerk, memo = undefined as string | undefined, ...rest } = {}) =>
    gate.caller({ actor }).call({ name: 'pay', arguments: { amount, ...(memo && { memo }) } }, rest)
  return { gate, paid, send }
}
