import { allow, createGate, defineTool, deny, requireApproval, type Tool } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import { onTestFinished } from 'vitest'
import { z } from 'zod'

const tenantId = 'tenant_blue'
export const teller = { id: 'usr_teller', tenantId, roles: ['teller'] }
export const manager = { id: 'usr_manager', tenantId, roles: ['manager'] }
export const PRIVATE_NOTE = 'flagged by the fraud desk'
export const APPROVAL_MS = 60_000

/** A gate over a few small tools, closed when the test ends. `payments` lists every side effect. */
export function openBank(moreTools: readonly Tool[] = []) {
  const payments: { to: string; amount: number }[] = []
  const clock = { now: Date.UTC(2026, 0, 1) }
  const payment = {
    effect: 'write',
    input: z.object({ to: z.string(), amount: z.number().int().positive() }),
    output: z.object({ receipt: z.string() }),
  } as const

  const pay = defineTool({
    ...payment,
    name: 'pay',
    description: 'Pay an account.',
    authorize: ({ args }) => {
      if (args.to === 'blocked') return deny('That account is blocked.')
      return args.amount <= 100 ? allow() : requireApproval({ roles: ['manager'], expiresInMs: APPROVAL_MS })
    },
    execute: ({ args }) => ({ receipt: `rcpt_${payments.push(args)}` }),
  })
  const wire = defineTool({
    ...payment,
    name: 'wire',
    description: 'Pay through a service that takes the money and never answers.',
    timeoutMs: 1_000,
    authorize: () => allow(),
    execute: ({ args }) => new Promise<{ receipt: string }>(() => payments.push(args)),
  })
  const balance = defineTool({
    name: 'balance',
    description: 'Read an account.',
    effect: 'read',
    input: z.object({ account: z.string() }),
    output: z.object({ account: z.string(), amount: z.number() }),
    authorize: () => allow(),
    execute: ({ args }) => ({ account: args.account, amount: 250, note: PRIVATE_NOTE }),
  })
  const closeAccount = defineTool({
    ...payment,
    name: 'close_account',
    description: 'Pay out an account and close it.',
    roles: ['manager'],
    authorize: () => allow(),
    execute: ({ args }) => ({ receipt: `rcpt_${payments.push(args)}` }),
  })

  const tools = [pay, wire, balance, closeAccount, ...moreTools]
  const gate = createGate({ service: 'bank', tools, store: sqliteStore(':memory:'), now: () => clock.now })
  onTestFinished(() => gate.close())
  const pending = () => gate.operations.list({ tenantId, status: 'pending' })
  const audit = () => gate.audit.list({ tenantId })

  return {
    gate,
    payments,
    clock,
    pending,
    audit,
    /** A new caller, as a new request would make. */
    caller: () => gate.caller({ actor: teller, conversationId: 'c_1' }),
    refusals: async () => (await audit()).filter(({ status }) => status === 'refused').map(({ code }) => code),
    async approve() {
      const [operation] = await pending()
      if (!operation?.approval) throw new Error('Nothing waits for approval.')
      return gate.approve(operation.operationId, { approver: manager, digest: operation.approval.digest })
    },
  }
}

/** The outcome inside a labelled reply. It throws if the label is missing. */
export function shown(reply: string | undefined) {
  const [, json] = /^<tool_result>\n(.*)\n<\/tool_result>$/.exec(reply ?? '') ?? []
  if (json === undefined) throw new Error(`This reply is not labelled as data: ${reply}`)
  return JSON.parse(json)
}
