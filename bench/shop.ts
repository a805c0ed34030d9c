import { mkdirSync, mkdtempSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { allow, createGate, defineTool, type Outcome, requireApproval, type Store } from 'callseal'
import { z } from 'zod'
import type { Subject } from './measure.js'

// Beside the project, since the system's temporary folder may be in memory, where a sync costs nothing.
const scratch = join(import.meta.dirname, '.scratch')
mkdirSync(scratch, { recursive: true })
export const folder = mkdtempSync(join(scratch, 'run-'))
process.on('exit', () => rmSync(folder, { recursive: true, force: true }))

let files = 0
export const newFile = (): string => join(folder, `${files++}.db`)

const order_id = z.string().max(40)
const common = {
  description: 'Refund part of an order.',
  effect: 'write',
  input: z.object({ order_id, amount_minor: z.int().min(1), currency: z.enum(['USD', 'EUR']) }),
  output: z.object({ refund_id: z.string(), status: z.string() }),
  authorize: () => allow(),
  execute: () => ({ refund_id: 're_1', status: 'paid' }),
} as const

const tools = [
  defineTool({ ...common, name: 'write' }),
  defineTool({ ...common, name: 'read', effect: 'read' }),
  defineTool({ ...common, name: 'write_resource', resource: ({ args }) => `order:${args.order_id}` }),
  defineTool({ ...common, name: 'write_approved', authorize: () => requireApproval({ roles: ['manager'] }) }),
  defineTool({
    ...common,
    name: 'write_budget',
    budgets: [
      { name: 'refunds', per: 'tenant', windowMs: 86_400_000, limit: 1e12, cost: ({ args }) => args.amount_minor },
    ],
  }),
]

export type Work = (typeof tools)[number]['name'] | 'refusal'

let orders = 0

function expectStatus(outcome: Outcome, status: string, code?: string): void {
  if (outcome.status !== status || outcome.code !== code || outcome.replayed) throw new Error(JSON.stringify(outcome))
}

/** Calls through the whole pipeline, from JSON text, each with arguments of its own. */
export function calls(work: Work, store: Store, { concurrency = 1, tenants = 1 } = {}): Subject {
  // Each refusal must get a record of its own, so the flood limit is out of the way.
  const gate = createGate({ service: 'bench', tools, store, limits: { maxRefusalsPerMinute: 1e9 } })
  const callers = Array.from({ length: tenants }, (_, index) =>
    gate.caller({ actor: { id: 'usr_1', tenantId: `tenant_${index}`, roles: ['agent'] }, conversationId: 'c_1' }),
  )

  async function step() {
    const caller = callers[++orders % tenants] as (typeof callers)[number]
    const extra = work === 'refusal' ? ',"is_admin":true' : ''
    const text = `{"order_id":"ord_${orders}","amount_minor":1200,"currency":"USD"${extra}}`
    const outcome = await caller.call({ name: work === 'refusal' ? 'write' : work, arguments: text })
    if (work === 'refusal') return expectStatus(outcome, 'refused', 'invalid_arguments')
    if (!outcome.approval) return expectStatus(outcome, 'succeeded')
    const approver = { id: 'usr_2', tenantId: caller.actor.tenantId, roles: ['manager'] }
    await gate.approve(outcome.operationId, { approver, digest: outcome.approval.digest })
    expectStatus(await caller.resume(outcome.operationId), 'succeeded')
  }
  return { step, concurrency, close: () => gate.close() }
}
