import { charge, fitsAt } from '../ledger/budgets.js'
import type { Operation } from '../ledger/operation.js'
import type { Workspace } from '../ledger/workspace.js'
import type { Refusal } from '../tool/outcome.js'
import type { Call } from './call.js'
import { scopesFor } from './credentials.js'
import { type Permit, standingIn, type Vetted } from './decide.js'
import type { Dispatched } from './progress.js'
import { proposalRecord, scrubberOf } from './records.js'
import { policyRule } from './rule.js'

export function overBudget(workspace: Workspace, { tool }: Call, { charges }: Vetted): Refusal | undefined {
  let worst: { name: string; at: number } | undefined
  for (const [index, { name, limit }] of (tool.definition.budgets ?? []).entries()) {
    const share = charges[index]
    const at = share && fitsAt(workspace, share, limit)
    if (at !== undefined && at > (worst?.at ?? Number.NEGATIVE_INFINITY)) worst = { name, at }
  }
  if (!worst) return undefined
  const { name, at } = worst
  if (!Number.isFinite(at)) {
    return { code: 'limit_exceeded', message: `This call alone is over the limit "${name}", so waiting will not help.` }
  }
  const seconds = Math.ceil((at - workspace.now) / 1000)
  return { code: 'limit_exceeded', message: `The limit "${name}" is used up. Try again in ${seconds} s.`, retryAt: at }
}

/** A decision that looked at `spent` holds only while `spent` does. This stops small concurrent calls adding up. */
export function spentHasMoved(workspace: Workspace, call: Call, permit: Permit): boolean {
  if (!permit.usedSpent()) return false
  return Object.entries(standingIn(workspace, call).spent).some(([name, sum]) => permit.standing.spent[name] !== sum)
}

/** Step 11's commit. Once it is durable, the attempt may have happened. A plain read has a record and no operation. */
export function dispatch(
  workspace: Workspace,
  call: Call,
  ready: Operation | undefined,
  permit: Permit,
  vetted: Vetted,
): Dispatched {
  const { definition, timeoutMs } = call.tool
  const { charges } = vetted
  const entry = proposalRecord('dispatched', call, ready)
  entry.decision = permit.ask ? 'ask' : 'allow'
  if (definition.scopes) entry.scopes = scopesFor(call, 'execute')
  if (call.visit.context.options.unsafeObserveOnly) entry.observed = observedOf(workspace, call, permit, vetted)
  if (ready?.request) {
    entry.digest = ready.request.digest
    entry.approvers = ready.request.consents.map(({ approver }) => approver.id)
  }
  if (charges.length > 0) {
    entry.charges = Object.fromEntries(charges.map(({ amount }, index) => [definition.budgets?.[index]?.name, amount]))
    charge(workspace, charges)
  }
  workspace.record(entry)

  if (ready?.duplicate?.why === 'follows_unseen') acknowledge(workspace, ready.duplicate.of)
  const dispatched = { at: workspace.now, deadline: workspace.leaseNow + timeoutMs, charges }
  const operation = ready && workspace.save({ ...ready, state: 'dispatched', lease: undefined, dispatch: dispatched })
  return { next: 'execute', call, facts: permit.given.facts, operation, at: workspace.readAt }
}

/** The requester has been shown these successes, so they no longer make each new call a possible duplicate. */
function acknowledge(workspace: Workspace, operationIds: readonly string[]): void {
  for (const id of operationIds) {
    const unseen = workspace.operation(id)
    if (unseen) workspace.save({ ...unseen, acknowledged: true })
  }
}

function observedOf(workspace: Workspace, call: Call, permit: Permit, vetted: Vetted) {
  const rule = policyRule(call, permit, permit.standing.untrusted)
  const held = rule && { code: 'approval_required', message: rule.reasons.join(' ') || 'A person would be asked.' }
  const scrub = scrubberOf(call)
  const observed = [...permit.observed, ...vetted.observed, overBudget(workspace, call, vetted), held].flatMap(
    (each) => (each ? [{ code: each.code, message: scrub(each.message) }] : []),
  )
  return observed.length > 0 ? observed : undefined
}
