import { allow, createGate, defineTool } from 'callseal'
import { z } from 'zod'

export const actor = { id: 'usr_1', tenantId: 'tenant_blue', roles: [] }

export const tool = (definition) =>
  defineTool({
    name: 'act',
    description: 'Acts.',
    effect: 'write',
    input: z.object({ n: z.int() }),
    output: z.object({ text: z.string().optional() }),
    authorize: () => allow(),
    execute: () => ({}),
    ...definition,
  })

export function rig(store, tools, options = {}) {
  const clock = { now: 1_800_000_000_000 }
  const gate = createGate({ service: 'limits', tools, store, now: () => clock.now, ...options })
  const call = (n, name = 'act', conversationId = 'c_1') =>
    gate.caller({ actor, conversationId }).call({ name, arguments: { n } })
  return { gate, clock, call, audit: () => gate.audit.list({ tenantId: actor.tenantId }) }
}
