// Compiled, never run, by ../types.test.ts.
import { toStandardJsonSchema } from '@valibot/to-json-schema'
import { type } from 'arktype'
import { allow, createGate, defineTool, deny, type Outcome, requireApproval, type Store } from 'callseal'
import * as v from 'valibot'
import { expectTypeOf } from 'vitest'
import { z } from 'zod'

const refund = defineTool({
  name: 'refund_order',
  description: 'Refund an order.',
  effect: 'write',
  input: z.object({ order_id: z.string(), amount: z.int(), currency: z.string().default('EUR'), note: z.string() }),
  output: z.object({ refund_id: z.string() }),
  inert: ['note'],
  resource({ args }) {
    expectTypeOf(args).not.toHaveProperty('note')
    return args.order_id
  },
  operationKey({ args }) {
    expectTypeOf(args).not.toHaveProperty('note')
    return args.order_id
  },
  async load({ args }) {
    expectTypeOf(args).not.toHaveProperty('note')
    return args.order_id ? { refundable: 1 } : undefined
  },
  authorize({ args, facts }) {
    expectTypeOf(args).toEqualTypeOf<{ order_id: string; amount: number; currency: string }>()
    expectTypeOf(facts).toEqualTypeOf<{ refundable: number }>()
    return args.amount < 5 ? allow() : requireApproval({ roles: ['manager'] })
  },
  check({ args, facts }) {
    expectTypeOf(args).not.toHaveProperty('note')
    return args.amount <= facts.refundable ? allow() : deny('Too much.')
  },
  review({ args }) {
    expectTypeOf(args).not.toHaveProperty('note')
    return { summary: args.order_id }
  },
  execute(context) {
    expectTypeOf(context.args.note).toEqualTypeOf<string>()
    expectTypeOf(context.facts).toEqualTypeOf<{ refundable: number }>()
    expectTypeOf(context).not.toHaveProperty('fetch')
    expectTypeOf(context).not.toHaveProperty('files')
    return { refund_id: context.idempotencyKey }
  },
  reconcile: async ({ args }) =>
    args.amount ? { status: 'succeeded', output: { refund_id: 're' } } : { status: 'failed' },
})

const plain = { description: '', effect: 'read', authorize: () => allow() } as const

const count = defineTool({
  ...plain,
  name: 'count',
  input: {
    type: 'object',
    properties: { unit: { enum: ['kg', 'lb'] }, skus: { type: 'array', items: { type: 'string' } } },
    required: ['unit'],
  },
  output: { type: 'object', properties: { total: { type: 'integer' } }, required: ['total'] },
  execute({ args }) {
    expectTypeOf(args).toEqualTypeOf<{ readonly unit: 'kg' | 'lb'; readonly skus?: readonly string[] }>()
    return { total: 1 }
  },
})

defineTool({
  ...plain,
  name: 'valibot',
  input: toStandardJsonSchema(v.object({ qty: v.number() })),
  output: type({ double: 'number' }),
  execute({ args }) {
    expectTypeOf(args.qty).toEqualTypeOf<number>()
    return { double: args.qty * 2 }
  },
})

defineTool({
  ...plain,
  name: 'arktype',
  input: type({ url: 'string' }),
  output: z.string(),
  network: { origins: ['https://example.com'] },
  async execute({ args, fetch }) {
    expectTypeOf(args.url).toEqualTypeOf<string>()
    return (await fetch(args.url)).text()
  },
})

const sound = { ...plain, name: 'sound', input: z.object({ id: z.string() }), output: z.int(), execute: () => 1 }
defineTool(sound)
// @ts-expect-error A boolean is not a decision.
defineTool({ ...sound, authorize: () => true })
// @ts-expect-error Nor is a look-alike.
defineTool({ ...sound, authorize: () => ({ kind: 'allow' }) })
// @ts-expect-error Nor is a forgotten return.
defineTool({ ...sound, authorize: () => {} })
// @ts-expect-error Only `authorize` asks people.
defineTool({ ...sound, check: () => requireApproval({ roles: ['manager'] }) })
// @ts-expect-error The result must fit `output`.
defineTool({ ...sound, execute: () => 'one' })
// @ts-expect-error The input has no such field.
defineTool({ ...sound, inert: ['di'] })
// @ts-expect-error The input has no such field.
defineTool({ ...sound, bind: { di: () => '' } })

declare const store: Store
declare const nameFromModel: string
const caller = createGate({ service: 'types', tools: [refund, count], store }).caller({
  actor: { id: 'u', tenantId: 't', roles: [] },
})

const refunded = await caller.call({ name: 'refund_order' })
if (refunded.status === 'succeeded' && !refunded.code) {
  expectTypeOf(refunded.output).toEqualTypeOf<{ refund_id: string }>()
}
if (refunded.code === 'approval_required') expectTypeOf(refunded.approval.digest).toEqualTypeOf<string>()
expectTypeOf(await caller.call({ name: nameFromModel })).toEqualTypeOf<Outcome>()
expectTypeOf<Outcome['status']>().toEqualTypeOf<'succeeded' | 'refused' | 'pending' | 'failed' | 'unknown'>()
