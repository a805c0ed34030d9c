import { mkdtempSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { allow, createGate, defineTool, deny, requireApproval } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import { expect, onTestFinished } from 'vitest'
import { z } from 'zod'

export const MINUTE = 60_000
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR
export const SECRET = 'a secret for the tests only'

export const tenantId = 'tenant_blue'
export const agent = { id: 'usr_agent', tenantId, roles: ['support_agent'] }
export const colleague = { id: 'usr_colleague', tenantId, roles: ['support_agent'] }
export const manager = { id: 'usr_manager', tenantId, roles: ['manager'] }
export const secondManager = { id: 'usr_second_manager', tenantId, roles: ['manager'] }
export const outsider = { id: 'usr_outsider', tenantId: 'tenant_red', roles: ['support_agent', 'manager'] }

/** Runs at once. */
export const small = { order_id: 'A', amount: 1_000 }
/** Needs a manager. */
export const large = { order_id: 'A', amount: 8_000 }

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'callseal-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

/** A downstream service that never deduplicates, so that every dispatch shows in `effects`. */
export function createShop() {
  const orders = new Map([
    ['A', { tenantId, refundable: 20_000 }],
    ['B', { tenantId, refundable: 20_000 }],
    ['R', { tenantId: outsider.tenantId, refundable: 20_000 }],
  ])
  const effects = []
  return {
    orders,
    effects,
    refund({ args, idempotencyKey }) {
      orders.get(args.order_id).refundable -= args.amount
      return { refund_id: `re_${effects.push({ ...args, idempotencyKey })}`, amount: args.amount }
    },
  }
}

export const refundDefinition = (shop) => ({
  name: 'refund_order',
  description: 'Refund part or all of an order.',
  effect: 'write',
  input: z.object({ order_id: z.string(), amount: z.int().positive(), note: z.string().optional() }),
  output: z.object({ refund_id: z.string(), amount: z.int() }),
  inert: ['note'],
  resource: ({ args }) => `order:${args.order_id}`,
  load({ args, actor }) {
    const order = shop.orders.get(args.order_id)
    return order?.tenantId === actor.tenantId ? { ...order } : undefined
  },
  authorize({ args, actor }) {
    if (!actor.roles.includes('support_agent')) return deny('Only support agents issue refunds.')
    return args.amount <= 5_000 ? allow() : requireApproval({ roles: ['manager'] })
  },
  check: ({ args, facts }) => (args.amount <= facts.refundable ? allow() : deny('More than the balance.')),
  review: ({ args, facts }) => ({ summary: `Refund ${args.amount}`, facts: { refundable: facts.refundable } }),
  execute: (context) => shop.refund(context),
})

/**
 * A gate on a temporary ledger, closed when the test ends. `tool` overrides parts of the refund tool and `tools` adds
 * others; either may be a function of the shop. Other options go to `createGate`.
 */
export function setUp({ tool = {}, tools = [], ...options } = {}, shared = {}) {
  const { shop = createShop(), clock = createClock(), path = join(tempFolder(), 'ledger.db') } = shared
  const given = (value) => (typeof value === 'function' ? value(shop) : value)
  const gate = createGate({
    service: 'support-bot',
    tools: [defineTool({ ...refundDefinition(shop), ...given(tool) }), ...given(tools)],
    now: clock.now,
    ...options,
    store: options.store ?? sqliteStore(path),
  })
  onTestFinished(() => gate.close())

  const as = (actor = agent, more = {}) => gate.caller({ actor, conversationId: 'c_1', ...more })
  const events = (filter = {}) => gate.audit.list({ tenantId, ...filter })
  return {
    ...{ gate, shop, clock, path, as, events, effects: shop.effects, caller: as() },
    refund: (args, { by = as(), ...callOptions } = {}) =>
      by.call({ name: 'refund_order', arguments: args }, callOptions),
    approve: ({ operationId, approval }, approver = manager) =>
      gate.approve(operationId, { approver, digest: approval.digest }),
    /** A second gate on the same ledger, shop and clock, as after a restart or a new release. */
    another: (changes = {}) => setUp({ tool, tools, ...options, store: undefined, ...changes }, { shop, clock, path }),

    /** Takes a call under way, and asserts its code, that it had no effect, and its audit record. */
    async expectRefusal(call, code, tenant = tenantId) {
      const before = shop.effects.length
      const outcome = await call
      expect(outcome).toMatchObject({ status: 'refused', code, message: expect.stringMatching(/\w/) })
      expect(shop.effects).toHaveLength(before)
      expect(await events({ tenantId: tenant, traceId: outcome.traceId })).toContainEqual(
        expect.objectContaining({ status: 'refused', code }),
      )
      return outcome
    },
  }
}

export function createClock(time = Date.UTC(2030, 0, 1)) {
  return {
    now: () => time,
    advance(ms) {
      time += ms
    },
  }
}

/** Holds a hook in mid-air: `await latch.wait()` in the hook, `await latch.reached` and `latch.open()` in the test. */
export function createLatch() {
  let open: (value?: unknown) => void
  let arrive: (value?: unknown) => void
  const opened = new Promise((resolve) => {
    open = resolve
  })
  const reached = new Promise((resolve) => {
    arrive = resolve
  })
  onTestFinished(() => open())
  return {
    open,
    reached,
    wait() {
      arrive()
      return opened
    },
  }
}

/** Opens the ledger's file as anyone with access to it could. */
export function withDatabase(path, work) {
  const sqlite = process.getBuiltinModule('node:sqlite') ?? createRequire(import.meta.url)('@photostructure/sqlite')
  const database = new sqlite.DatabaseSync(path)
  try {
    database.exec('PRAGMA busy_timeout = 10000')
    return work(database)
  } finally {
    database.close()
  }
}
