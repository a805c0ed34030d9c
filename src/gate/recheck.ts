import type { JsonObject } from '../envelope/json.js'
import { copyJson } from '../envelope/parse.js'
import { about } from '../ledger/audit-event.js'
import { release } from '../ledger/endings.js'
import { sameSeal } from '../ledger/keyring.js'
import type { Operation } from '../ledger/operation.js'
import { isSameCall } from '../ledger/repeats.js'
import { awaitsPeople, digestOf, isEligible, isGenuine, isIntact } from '../ledger/requests.js'
import type { Workspace } from '../ledger/workspace.js'
import { type Actor, trustActor } from '../tool/actor.js'
import type { Refusal } from '../tool/outcome.js'
import { BUSY } from './admit.js'
import { ask, tooManyRequests } from './ask.js'
import { termsOf } from './attempt.js'
import { type Call, isRefusal, omit } from './call.js'
import type { Context } from './context.js'
import { ABORTED, guarded, policyError } from './deadline.js'
import {
  budgetSlotsOf,
  loadAndAuthorize,
  NO_STANDING,
  type Permit,
  plainReview,
  readStanding,
  type Vetted,
  vet,
} from './decide.js'
import { dispatch, overBudget, spentHasMoved } from './dispatch.js'
import { resourcesOf } from './intake.js'
import type { Decided, Progress } from './progress.js'
import { isFinal, refuseCall, refuseOperation } from './refusals.js'
import { isOpenTo } from './registry.js'
import { reportAgain } from './repeat.js'
import { confirmation, ruleFor } from './rule.js'

interface Refreshed {
  readonly call: Call
  /** Those who answered the request, as they are now. One who is gone is left out. */
  readonly approvers: readonly Actor[]
}

type Rechecked = Refreshed & { readonly permit: Permit; readonly vetted: Vetted }

/** Step 10: decides again under the claim, then runs, refuses or asks again. */
export async function recheck(call: Call, claimed: Operation, progress: Progress): Promise<Decided> {
  const verdict = await decideAgain(call, claimed)
  const wanted = { operations: [claimed.id], slots: budgetSlotsOf(call) }
  return call.visit.context.ledger.run(claimed.tenantId, wanted, (workspace): Decided => {
    const operation = workspace.operation(claimed.id)
    if (operation?.state !== 'claimed' || operation.lease?.token !== progress.token) {
      if (progress.hasTimeLeft() || (operation && operation.state !== 'released' && operation.state !== 'pending')) {
        return { next: 'decide_again', because: 'lease' }
      }
      return refuseCall(workspace, call, policyError('The checks took longer than their lease.'), operation)
    }
    return isRefusal(verdict)
      ? stop(workspace, call, verdict, operation)
      : conclude(workspace, verdict, operation, progress)
  })
}

export async function currentActor({ options }: Context, known: Actor): Promise<Actor | undefined> {
  if (!options.resolveActor) return known
  const { id, tenantId } = known
  const found = await options.resolveActor({ id, tenantId })
  if (!found) return undefined
  const actor = trustActor(found, "resolveActor's result")
  return actor.id === id && actor.tenantId === tenantId ? actor : undefined
}

async function decideAgain(first: Call, claimed: Operation): Promise<Rechecked | Refusal> {
  const needsRefresh = claimed.request || first.visit.context.options.resolveActor
  const refreshed = needsRefresh
    ? await guarded(first.visit, first.tool, () => refresh(first, claimed))
    : { call: first, approvers: [] }
  if (isRefusal(refreshed)) return refreshed
  const { call } = refreshed

  // What the model read after it proposed the call cannot have shaped it.
  const { untrusted, request, duplicate } = claimed
  const { spent } = call.tool.definition.budgets ? await readStanding(call) : NO_STANDING
  const permit = await loadAndAuthorize(call, { spent, untrusted })
  if (isRefusal(permit)) return permit
  const vetted = await vet(call, permit, Boolean(request ?? ruleFor(call, permit, untrusted, duplicate)))
  return isRefusal(vetted) ? vetted : { ...refreshed, permit, vetted }
}

async function refresh(call: Call, claimed: Operation): Promise<Refreshed | Refusal> {
  const { tool } = call
  const { context } = call.visit
  const { request, content } = claimed
  const actor = await currentActor(context, call.visit.actor)
  if (!actor || !isOpenTo(tool, actor)) return { code: 'denied', message: 'The requester may no longer use this tool.' }
  const visit = { ...call.visit, actor }
  if (!request) return { call: { ...call, visit }, approvers: [] }

  // A schema's defaults may come out differently each time, and what runs must be what was shown.
  const isAsShown =
    request.toolPrint === tool.print() &&
    isSameCall(claimed.key, call.key()) &&
    isIntact(context.ledger.keyring, claimed)
  const args = isAsShown && content ? (copyJson(content.args, context.limits) as JsonObject) : call.args
  const decidingArgs = omit(args, tool.definition.inert)
  const resources = await resourcesOf(visit, tool, decidingArgs)
  const people = await Promise.all(request.consents.map(({ approver }) => currentActor(context, approver)))
  return {
    call: { ...call, visit, args, decidingArgs, resources },
    approvers: people.flatMap((person) => person ?? []),
  }
}

/** A passing fault or a limit leaves the approval unused. */
function stop(workspace: Workspace, call: Call, refusal: Refusal, operation: Operation): Decided {
  if (isFinal(refusal)) return refuseOperation(workspace, call, refusal, operation)
  return refuseCall(workspace, call, refusal, release(workspace, operation))
}

function conclude(workspace: Workspace, rechecked: Rechecked, claimed: Operation, progress: Progress): Decided {
  const { call, permit, vetted } = rechecked
  const { request, untrusted, duplicate } = claimed
  if (call.visit.signal?.aborted) return stop(workspace, call, ABORTED, claimed)
  if (request && request.expiresAt <= workspace.now) {
    release(workspace, claimed)
    return reportAgain(workspace, call.visit, workspace.operation(claimed.id) ?? claimed)
  }
  const excess = overBudget(workspace, call, vetted)
  if (excess && !call.visit.context.options.unsafeObserveOnly) return stop(workspace, call, excess, claimed)
  if (spentHasMoved(workspace, call, permit)) {
    if (!progress.hasTimeLeft()) return stop(workspace, call, BUSY, claimed)
    release(workspace, claimed)
    return { next: 'decide_again', because: 'spent' }
  }

  const rule = ruleFor(call, permit, untrusted, duplicate)
  const { review = plainReview(call) } = vetted
  if (!request) {
    if (!rule) return dispatch(workspace, call, claimed, permit, vetted)
    const tooMany = tooManyRequests(workspace, call)
    return tooMany ? stop(workspace, call, tooMany, claimed) : ask(workspace, call, claimed, rule, review)
  }

  const current = { ...claimed, ...termsOf(call) }
  // Where no rule applies any more the call may run, but only as the call that people saw.
  const question = { toolPrint: call.tool.print(), rule: rule ?? request.rule, review: rule ? review : request.review }
  const isUnchanged = sameSeal(request.digest, digestOf(workspace.keyring, current, { ...request, ...question }))
  // Consents are counted against the stored rule, so that must be the one under the digest too.
  if (!isUnchanged || !isIntact(workspace.keyring, claimed)) {
    return ask(workspace, call, current, rule ?? confirmation('The call changed while it was waiting.'), review)
  }

  const approved = withoutVoidConsents(
    workspace,
    { ...claimed, state: 'pending', lease: undefined },
    rechecked.approvers,
  )
  if (awaitsPeople(approved)) return reportAgain(workspace, call.visit, workspace.save(approved))
  return dispatch(workspace, call, approved, permit, vetted)
}

function withoutVoidConsents(workspace: Workspace, operation: Operation, approvers: readonly Actor[]): Operation {
  const { request } = operation
  if (!request) return operation
  const consents = request.consents.filter((consent) => {
    const person = approvers.find(({ id }) => id === consent.approver.id)
    const isReal = isGenuine(workspace.keyring, request.digest, consent)
    if (isReal && person && isEligible(operation, person)) return true
    const reason = isReal
      ? 'The approver is no longer eligible.'
      : 'The approval was not made by a gate with this secret.'
    workspace.record({ type: 'approval_voided', ...about(operation), by: consent.approver, reason })
    return false
  })
  return { ...operation, request: { ...request, consents } }
}
