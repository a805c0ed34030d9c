import { isJsonObject } from '../envelope/json.js'
import { copyJson } from '../envelope/parse.js'
import { budgetSlot, spentIn } from '../ledger/budgets.js'
import { markSlot, sourcesIn } from '../ledger/marks.js'
import type { Charge, ShownReview } from '../ledger/operation.js'
import type { Workspace } from '../ledger/workspace.js'
import { type Ask, isDecision } from '../tool/decision.js'
import type { DecidingContext, UntrustedSource } from '../tool/definition.js'
import type { Refusal } from '../tool/outcome.js'
import { type Call, isRefusal } from './call.js'
import { credentialsFor } from './credentials.js'
import { guarded, withSignal } from './deadline.js'
import { withoutSecrets } from './redact.js'

/** What the ledger tells the hooks. */
export interface Standing {
  readonly spent: Readonly<Record<string, number>>
  readonly untrusted: readonly UntrustedSource[]
}

/** `load` and `authorize` have passed. */
export interface Permit {
  readonly standing: Standing
  readonly given: DecidingContext<Call['args'], unknown, string>
  readonly ask?: Ask
  /** True once a hook has looked at `spent`, which must then be the same at dispatch. */
  readonly usedSpent: () => boolean
  /** What would have stopped the call, had the gate not been only observing. */
  readonly observed: readonly Refusal[]
}

/** `check` has passed too. */
export interface Vetted {
  readonly charges: readonly Charge[]
  readonly review?: ShownReview
  readonly observed: readonly Refusal[]
}

export const NO_STANDING: Standing = { spent: Object.freeze({}), untrusted: Object.freeze([]) }

export const budgetSlotsOf = ({ tool, visit }: Call): string[] =>
  (tool.definition.budgets ?? []).map((budget) => budgetSlot(budget, visit.resumes ?? visit))

export function standingIn(workspace: Workspace, call: Call): Standing {
  const slots = budgetSlotsOf(call)
  const spent = (call.tool.definition.budgets ?? []).map(({ name, windowMs }, index) => [
    name,
    spentIn(workspace, slots[index] ?? '', windowMs),
  ])
  return { spent: Object.freeze(Object.fromEntries(spent)), untrusted: sourcesIn(workspace, markSlot(call.visit)) }
}

export const readStanding = (call: Call): Promise<Standing> =>
  call.visit.context.ledger.run(
    call.visit.actor.tenantId,
    { slots: [markSlot(call.visit), ...budgetSlotsOf(call)] },
    (workspace) => standingIn(workspace, call),
  )

const isOnlyObserved = ({ visit }: Call, { code }: Refusal) =>
  visit.context.options.unsafeObserveOnly === true && code !== 'cancelled'

export async function loadAndAuthorize(call: Call, standing: Standing): Promise<Permit | Refusal> {
  const { visit, tool, decidingArgs: args } = call
  const { actor } = visit
  const { load, authorize } = tool.definition
  const untrusted = standing.untrusted.length > 0 ? structuredClone(standing.untrusted) : NO_STANDING.untrusted
  const conversation = Object.freeze({ id: visit.conversationId, untrusted })
  let usedSpent = false
  let facts: unknown

  const permitOf = (ask?: Ask, observed: Refusal[] = []): Permit => ({
    standing,
    given,
    ask,
    observed,
    usedSpent: () => usedSpent,
  })
  const given = Object.freeze({
    args,
    actor,
    conversation,
    get facts() {
      return facts
    },
    get spent() {
      usedSpent = true
      return standing.spent
    },
  })

  const verdict = await guarded(visit, tool, async (scope): Promise<Permit | Refusal> => {
    if (load) {
      const credentials = await credentialsFor(call, 'load', scope)
      facts = await load(withSignal(scope, { args, actor, conversation, credentials }))
      if (facts === undefined || facts === null) {
        return { code: 'not_found', message: 'Nothing was found for these arguments. Check the identifiers.' }
      }
    }
    const decision = await authorize(given)
    if (!isDecision(decision)) throw new TypeError('`authorize` returned something that is not a decision.')
    if (decision.kind === 'deny') return { code: 'denied', message: decision.reason }
    return permitOf(decision.kind === 'ask' ? decision : undefined)
  })
  return isRefusal(verdict) && isOnlyObserved(call, verdict) ? permitOf(undefined, [verdict]) : verdict
}

/** Runs `check`, prices the call, and, if a person may be asked, writes what they will see. */
export async function vet(call: Call, { given }: Permit, withReview: boolean): Promise<Vetted | Refusal> {
  const { check, budgets = [] } = call.tool.definition
  if (!check && budgets.length === 0 && !withReview) return { charges: [], observed: [] }

  const verdict = await guarded(call.visit, call.tool, async (): Promise<Vetted | Refusal> => {
    if (check) {
      const decision: unknown = await check(given)
      if (!isDecision(decision) || decision.kind === 'ask')
        throw new TypeError('`check` must return allow() or deny().')
      if (decision.kind === 'deny') return { code: 'rule_failed', message: decision.reason }
    }
    const charges: Charge[] = []
    const slots = budgetSlotsOf(call)
    for (const [index, { name, windowMs, cost }] of budgets.entries()) {
      const amount = cost ? await cost({ args: given.args, actor: given.actor, facts: given.facts }) : 1
      // A negative cost would refill the budget.
      if (!Number.isFinite(amount) || amount < 0) throw new TypeError(`The cost for "${name}" must be 0 or more.`)
      charges.push({ slot: slots[index] ?? '', windowMs, amount })
    }
    return { charges, review: withReview ? await reviewOf(call, given) : undefined, observed: [] }
  })
  if (!isRefusal(verdict) || !isOnlyObserved(call, verdict)) return verdict
  return { charges: [], review: plainReview(call), observed: [verdict] }
}

export function plainReview({ tool }: Call): ShownReview {
  return { summary: `Run ${tool.definition.name}`, facts: {}, context: {} }
}

async function reviewOf(call: Call, given: Permit['given']): Promise<ShownReview> {
  if (!call.tool.definition.review) return plainReview(call)
  const { summary, facts = {}, context = {} } = await call.tool.definition.review(given)
  const review = withoutSecrets(
    call.visit,
    copyJson({ summary, facts, context }, call.visit.context.limits),
  ) as ShownReview
  if (typeof review.summary !== 'string' || !isJsonObject(review.facts) || !isJsonObject(review.context)) {
    throw new TypeError('`review` must give { summary: text, facts?: object, context?: object }.')
  }
  return review
}
