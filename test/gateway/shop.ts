import { allow, createGate, defineTool, requireApproval } from 'callseal'
import { serveHttp } from 'callseal/mcp'
import { sqliteStore } from 'callseal/sqlite'
import { onTestFinished } from 'vitest'
import { z } from 'zod'
import { createProject, user } from './project.js'

/** Library tools served over HTTP. `effects` holds the arguments of each call that ran. */
export async function serveShop(options = {}, during = async () => {}) {
  const effects = []
  const shared = {
    description: 'A tool.',
    input: z.object({ amount: z.number(), note: z.string().optional() }),
    output: z.object({ amount: z.number(), echo: z.string().optional() }),
    inert: ['note'],
    authorize: () => allow(),
    async execute({ args, actor }) {
      effects.push({ ...args, by: actor.id })
      await during()
      return { amount: args.amount, echo: args.note, margin: 3 }
    },
  }
  const tools = [
    defineTool({ ...shared, name: 'pay', effect: 'write' }),
    defineTool({ ...shared, name: 'erase', effect: 'destructive' }),
    defineTool({
      ...shared,
      name: 'refund',
      effect: 'write',
      authorize: () => requireApproval({ roles: ['manager'] }),
    }),
    defineTool({ ...shared, name: 'payroll', effect: 'read', roles: ['manager'] }),
  ]
  const gate = createGate({ service: 'shop', tools, store: sqliteStore(createProject().path('shop.db')) })
  onTestFinished(() => gate.close())
  const server = await serveHttp(gate, { port: 0, identity: user, waitMs: 0, ...options })
  onTestFinished(() => server.close())
  const pending = () => gate.operations.list({ tenantId: 'blue', status: 'pending' })
  const refusals = async () =>
    (await gate.audit.list({ tenantId: 'blue' })).filter(({ status }) => status === 'refused').map(({ code }) => code)
  return { gate, server, url: server.url, effects, pending, refusals }
}
