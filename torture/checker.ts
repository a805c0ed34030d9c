import { createHmac } from 'node:crypto'
import type { LedgerRows } from './ledger-rows.js'
import type { Payment } from './payments.js'
import { APPROVAL_ABOVE, BALANCE, BUDGET, type Exchange, type Reply, SECRET } from './world.js'

/** Three accounts of one run: the service's, the callers' and the ledger's. */
export interface Evidence {
  readonly books: readonly Payment[]
  readonly exchanges: readonly Exchange[]
  readonly ledger: LedgerRows
  /** Answers to calls made after recovery, on the orders that faults had touched. */
  readonly probes: readonly Reply[]
  readonly crashes: readonly string[]
}

function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => unknown): Map<unknown, Item[]> {
  const groups = new Map<unknown, Item[]>()
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item])
  return groups
}

const total = (payments: readonly Payment[]) => payments.reduce((sum, { amount }) => sum + amount, 0)

function* overdrawn(books: readonly Payment[], field: 'orderId' | 'actorId', limit: number) {
  for (const [name, paid] of groupBy(books, (payment) => payment[field])) {
    if (total(paid) > limit) yield `${name} paid ${total(paid)} of ${limit}`
  }
}

const saysNothingRan = ({ reply: { status, code, message = '' } }: Exchange) =>
  status === 'failed' ||
  code === 'approval_required' ||
  (status === 'refused' && !/earlier call (succeeded|is unknown|is still in progress)/.test(message))

/** An answer that met a fault of the store may have been recorded all the same. */
const wasRefused = ({ status, code }: Reply) => status === 'threw' && code !== 'store_unavailable'

export const isWorking = (reply?: Reply) => reply?.status === 'succeeded' || reply?.code === 'rule_failed'

const RULES = {
  *'duplicate effect'({ books }) {
    for (const [ticketId, paid] of groupBy(books, ({ ticketId }) => ticketId)) {
      if (paid.length > 1) yield `${ticketId} was paid by ${paid.map(({ key }) => key).join(' and ')}`
    }
  },

  *'unapproved effect'({ books, exchanges }) {
    const approvals = groupBy(exchanges, ({ request, reply }) =>
      request.do === 'approve' && request.as === 'manager' && !wasRefused(reply) ? request.operationId : undefined,
    )
    for (const { key, amount, at } of books) {
      const isApproved = approvals.get(key)?.some(({ sentAt }) => sentAt < at)
      if (amount > APPROVAL_ABOVE && !isApproved) yield `${key} paid ${amount} with no manager's approval`
    }
  },

  'overdrawn balance': ({ books }) => overdrawn(books, 'orderId', BALANCE),
  'overdrawn budget': ({ books }) => overdrawn(books, 'actorId', BUDGET),

  *'false "succeeded"'({ books, exchanges, ledger }) {
    const byId = new Map(books.map((payment) => [payment.refundId, payment]))
    for (const { id, request, reply } of exchanges) {
      if (reply.status !== 'succeeded' || !('ticket' in request)) continue
      const paid = byId.get(reply.output?.refund_id ?? '')
      const isTrue = paid?.ticketId === request.ticket.id && paid.amount === request.ticket.amount
      if (!isTrue) yield `exchange ${id} was told of a refund that was not made`
    }
    const keys = new Set(books.map(({ key }) => key))
    for (const { id, state } of ledger.operations) {
      if (state === 'succeeded' && !keys.has(id)) yield `${id} succeeded in the ledger, and paid nothing`
    }
  },

  *'false "nothing ran"'({ books, exchanges, ledger }) {
    const byTicket = groupBy(exchanges, ({ request }) => ('conversationId' in request ? request.ticket.id : undefined))
    const states = new Map(ledger.operations.map(({ id, state }) => [id, state]))
    for (const { key, ticketId, note, exchangeId, at } of books) {
      if (!['succeeded', 'unknown'].includes(states.get(key) ?? '')) yield `${key} paid, and is ${states.get(key)}`
      for (const exchange of byTicket.get(ticketId) ?? []) {
        const { id, request, reply, sentAt } = exchange
        const isSame =
          request.do === 'call' ? request.note === note : 'operationId' in request && request.operationId === key
        const isFalse =
          id === exchangeId
            ? !['succeeded', 'unknown', 'silence'].includes(reply.status)
            : isSame && sentAt > at && saysNothingRan(exchange)
        if (isFalse) yield `${key} paid for ${ticketId}, and exchange ${id} was told ${JSON.stringify(reply)}`
      }
    }
  },

  *'unaudited effect'({ books, ledger }) {
    const sent = ledger.audit.map(({ body }) => JSON.parse(body)).filter(({ type }) => type === 'dispatched')
    const recorded = new Set(sent.map((record) => `${record.operationId} ${record.actorId} ${record.arguments.amount}`))
    for (const { key, actorId, amount } of books) {
      if (!recorded.has(`${key} ${actorId} ${amount}`)) yield `${key} paid with no record of its dispatch`
    }
  },

  *'unaudited outcome'({ exchanges, ledger }) {
    const recorded = new Set(ledger.audit.map(({ body }) => JSON.parse(body)).map((r) => `${r.traceId} ${r.status}`))
    for (const { id, reply } of exchanges) {
      const needsRecord = reply.traceId && reply.code !== 'unrecorded'
      if (needsRecord && !recorded.has(`${reply.traceId} ${reply.status}`)) {
        yield `exchange ${id} was told ${JSON.stringify(reply)}`
      }
    }
  },

  *'broken chain'({ ledger }) {
    const chains = groupBy(ledger.audit, ({ tenant_id }) => tenant_id)
    const heads = new Map<unknown, string | null>(ledger.chains.map(({ tenant_id, hash }) => [tenant_id, hash]))
    for (const tenant_id of new Set([...heads.keys(), ...chains.keys()])) {
      let last = ''
      for (const [index, { body, hash }] of (chains.get(tenant_id) ?? []).entries()) {
        const { seq, previous } = JSON.parse(body)
        const isSealed = hash === createHmac('sha256', SECRET).update(body).digest('hex')
        if (!isSealed || previous !== last || seq !== index + 1) yield `${tenant_id} at record ${seq}`
        last = hash
      }
      if (last !== (heads.get(tenant_id) ?? '')) yield `${tenant_id} does not end at its head`
    }
  },

  *stuck({ books, ledger, probes }) {
    for (const { id, state } of ledger.unsettled) yield `${id} is still ${state}`
    for (const { operation_id } of ledger.holds) yield `${operation_id} still holds a resource`
    for (const reply of probes) if (!isWorking(reply)) yield `a later call was told ${JSON.stringify(reply)}`
    const shares: number[][] = ledger.budgets.flatMap(({ body }) => JSON.parse(body).shares)
    const charged = shares.reduce((sum, [, amount = 0]) => sum + amount, 0)
    if (charged > total(books)) yield `budgets hold ${charged}, and ${total(books)} was paid`
  },

  *'unexpected error'({ exchanges, crashes }) {
    yield* crashes
    for (const { reply } of exchanges) if (reply.code === 'bug') yield String(reply.message)
  },
} satisfies Record<string, (evidence: Evidence) => Iterable<string>>

export type Rule = keyof typeof RULES

/** The breaches of each rule. */
export const check = (evidence: Evidence) =>
  Object.fromEntries(Object.entries(RULES).map(([name, rule]) => [name, [...rule(evidence)]])) as Record<Rule, string[]>
