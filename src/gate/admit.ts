import { markSlot, sourcesIn } from '../ledger/marks.js'
import type { Operation } from '../ledger/operation.js'
import { lookupTags, unseenTags } from '../ledger/repeats.js'
import { holderOf, leaveLine, mustGiveWay, turnSlot, waitInLine } from '../ledger/resources.js'
import type { Wanted } from '../ledger/store.js'
import { holdTag } from '../ledger/tags.js'
import type { Workspace } from '../ledger/workspace.js'
import type { Refusal } from '../tool/outcome.js'
import { ask, tooManyRequests } from './ask.js'
import { attemptOf } from './attempt.js'
import { type Call, isRefusal } from './call.js'
import { ABORTED, hookTimeoutOf } from './deadline.js'
import { budgetSlotsOf, type Permit, type Vetted } from './decide.js'
import { dispatch, overBudget, spentHasMoved } from './dispatch.js'
import type { Next, Progress } from './progress.js'
import { flooded, refuseCall } from './refusals.js'
import { answerRepeat, followsUnseen, isBeingHanded, relationOf, seenFrom, unseenBefore } from './repeat.js'
import { ruleFor } from './rule.js'

/** A lease must outlast a slow commit even when the hooks are given little time. */
const MIN_LEASE_MS = 2_000

const KEY_CONFLICT: Refusal = {
  code: 'key_conflict',
  message: 'This operation key is already in use by a different call, which may have run. This call did not.',
}

const heldBy = ({ tool, resources }: Call) => (tool.definition.effect === 'read' ? [] : resources)

export function wantedFor(call: Call, { follows }: Progress): Wanted {
  const { visit, tool } = call
  const resources = heldBy(call)
  const subject = { service: visit.context.options.service, actor: visit.actor, tool: tool.definition.name, resources }
  return {
    operations: follows ? [follows] : [],
    tags: [...lookupTags(call.key(), visit.conversation), ...resources.map(holdTag), ...unseenTags(subject)],
    slots: [markSlot(visit), ...budgetSlotsOf(call), ...resources.map(turnSlot)],
  }
}

/** Steps 6, 8 and 9, in one transaction: answers a repeat, or asks a person, or claims the key and the resources. */
export function admit(
  workspace: Workspace,
  call: Call,
  permit: Permit,
  vetted: Vetted | Refusal | undefined,
  progress: Progress,
): Next {
  const next = place(workspace, call, permit, vetted, progress)
  if (next.next !== 'wait' && progress.since !== undefined) leaveLine(workspace, heldBy(call), progress)
  return next
}

function place(
  workspace: Workspace,
  call: Call,
  permit: Permit,
  vetted: Vetted | Refusal | undefined,
  progress: Progress,
): Next {
  const { visit } = call
  const relation = relationOf(workspace, call, progress)
  if (relation.is === 'conflict') return refuseCall(workspace, call, KEY_CONFLICT)

  const earlier = relation.is === 'same' ? seenFrom(workspace, relation.operation, visit.conversation) : undefined
  const answer = earlier && answerRepeat(workspace, call, earlier, progress)
  if (answer) return answer
  const refuse = (refusal: Refusal) =>
    refuseCall(workspace, call, refusal, earlier?.state === 'pending' ? earlier : undefined)
  if (visit.signal?.aborted) return refuse(ABORTED)
  if (earlier?.state === 'pending')
    return awaitTurn(workspace, call, progress, refuse, earlier) ?? claim(workspace, call, earlier, progress)

  const untrusted = sourcesIn(workspace, markSlot(visit))
  if (untrusted.length > 0 && permit.standing.untrusted.length === 0)
    return { next: 'decide_again', because: 'untrusted' }
  const unseen = unseenBefore(workspace, call)
  const inHand = unseen.find((operation) => isBeingHanded(workspace, operation))
  if (inHand && progress.hasTimeLeft()) return wait(workspace, call, progress, inHand.id)

  const duplicate = (relation.is === 'new' ? relation.duplicate : earlier?.duplicate) ?? followsUnseen(unseen)
  const rule = ruleFor(call, permit, untrusted, duplicate)
  if (!vetted) return { next: 'vet', withReview: rule !== undefined }
  if (isRefusal(vetted)) return refuse(vetted)
  const excess = overBudget(workspace, call, vetted)
  if (excess && !visit.context.options.unsafeObserveOnly) return refuse(excess)

  const attempt = () => attemptOf(workspace, call, earlier, untrusted, duplicate)
  if (rule) {
    if (!vetted.review) return { next: 'vet', withReview: true }
    const tooMany = tooManyRequests(workspace, call)
    if (tooMany) return refuse(tooMany)
    return flooded(workspace, visit) ?? ask(workspace, call, attempt(), rule, vetted.review)
  }
  if (heldBy(call).length > 0)
    return awaitTurn(workspace, call, progress, refuse) ?? claim(workspace, call, attempt(), progress)
  if (!spentHasMoved(workspace, call, permit)) return dispatch(workspace, call, attempt(), permit, vetted)
  return progress.hasTimeLeft() ? { next: 'decide_again', because: 'spent' } : refuse(BUSY)
}

export const BUSY: Refusal = {
  code: 'resource_busy',
  message: 'Other calls kept this resource busy, so this one did not run. Try again shortly.',
}

/** Nothing, if the call's resources are free for it now. */
function awaitTurn(
  workspace: Workspace,
  call: Call,
  progress: Progress,
  refuse: (refusal: Refusal) => Next,
  asked?: Operation,
): Next | undefined {
  // A request claims the resources that were shown, which a schema's default may since have moved the call away from.
  const holder = holderOf(workspace, asked && asked.effect !== 'read' ? asked.resources : heldBy(call))
  if (holder?.state === 'unknown') {
    const message = `An earlier write on this resource (${holder.id}) has an unknown outcome. Nothing can change the resource until that is settled, so this call did not run.`
    return refuse({ code: 'resource_busy', message })
  }
  if (!holder && !mustGiveWay(workspace, heldBy(call), progress)) return undefined
  return progress.hasTimeLeft() ? wait(workspace, call, progress, holder?.id ?? '') : refuse(BUSY)
}

function wait(workspace: Workspace, call: Call, progress: Progress, behind: string): Next {
  // Behind this process's other calls it could not use a turn, and they would all give way to it.
  const turns = progress.isQueuedFor(call.resources) ? heldBy(call) : []
  return { next: 'wait', behind, since: waitInLine(workspace, turns, progress) }
}

function claim(workspace: Workspace, call: Call, claimed: Operation, { token }: Progress): Next {
  // A claim that could never be dispatched would only hold up the gates that can.
  workspace.checkSecret()
  // The recheck runs three groups of hooks, each under its own deadline.
  const until = workspace.leaseNow + Math.max(3 * hookTimeoutOf(call.visit, call.tool), MIN_LEASE_MS)
  return { next: 'recheck', operation: workspace.save({ ...claimed, state: 'claimed', lease: { token, until } }) }
}
