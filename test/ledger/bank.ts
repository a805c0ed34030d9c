import { appendFileSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { allow, createGate, defineTool, deny, requireApproval } from 'callseal'

export const BALANCE = 100

/** The bank's own file of payments: outside the ledger, shared by processes, and never deduplicated. */
export const paymentsIn = (file, account) =>
  readFileSync(file, 'utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line))
    .filter((payment) => payment.account === account)

/** `pay` names its account as a resource and `send` does not. `step` is called on each side of the effect. */
export function bankGate({ store, file, timeoutMs = 60_000, reconciles = false, step = (_name) => {} }) {
  function reconcile({ args, idempotencyKey }) {
    const isPaid = paymentsIn(file, args.account).some(({ key }) => key === idempotencyKey)
    return isPaid ? { status: 'succeeded', output: idempotencyKey } : { status: 'failed' }
  }
  const send = {
    name: 'send',
    description: 'Pay from an account.',
    effect: 'write',
    input: { type: 'object', properties: { account: { type: 'string' }, amount: { type: 'integer' } } },
    output: { type: 'string' },
    authorize: ({ args }) => (args.amount <= 50 ? allow() : requireApproval({ roles: ['manager'] })),
    async execute({ args, idempotencyKey }) {
      // Leaves other processes a gap between the check and the effect.
      await sleep(2)
      step('before the effect')
      appendFileSync(file, `${JSON.stringify({ ...args, key: idempotencyKey })}\n`)
      step('after the effect')
      return idempotencyKey
    },
    reconcile: reconciles ? reconcile : undefined,
    settleAfterMs: reconciles ? 0 : undefined,
    timeoutMs,
  }
  const pay = {
    ...send,
    name: 'pay',
    resource: ({ args }) => args.account,
    load: ({ args }) => paymentsIn(file, args.account).reduce((left, { amount }) => left - amount, BALANCE),
    check: ({ args, facts }) => (args.amount <= facts ? allow() : deny('More than the balance.')),
  }
  // The hooks' time limit sets the lease, which a test has to wait out.
  const limits = { hookTimeoutMs: 600 }
  return createGate({ service: 'bank', tools: [defineTool(pay), defineTool(send)], store, limits })
}

export const clerk = { id: 'usr_clerk', tenantId: 'tenant_blue', roles: [] }
export const manager = { id: 'usr_manager', tenantId: 'tenant_blue', roles: ['manager'] }
