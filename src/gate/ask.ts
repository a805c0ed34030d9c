import type { Operation, Rule, ShownReview } from '../ledger/operation.js'
import { withRequest } from '../ledger/requests.js'
import { askingTag } from '../ledger/tags.js'
import type { Workspace } from '../ledger/workspace.js'
import type { Refusal } from '../tool/outcome.js'
import type { Answer, Call } from './call.js'
import { proposalRecord, scrubberOf } from './records.js'
import { outcomeOf } from './report.js'

export function tooManyRequests(workspace: Workspace, { visit }: Call): Refusal | undefined {
  const waiting = workspace.tagged(askingTag(visit.actor.id))
  if (waiting.length < visit.context.limits.maxPendingPerActor) return undefined
  const message = `${waiting.length} requests are already waiting for people. Let them be answered, or cancel some.`
  return { code: 'limit_exceeded', message }
}

/** Leaves the operation waiting for people, under a new digest. */
export function ask(workspace: Workspace, call: Call, asked: Operation, rule: Rule, review: ShownReview): Answer {
  const operation = workspace.save(withRequest(workspace, asked, { toolPrint: call.tool.print(), rule, review }))
  const { request, duplicate, untrusted } = operation
  const outcome = outcomeOf(operation)
  const scrub = scrubberOf(call)
  workspace.record({
    ...proposalRecord('requested', call, operation),
    status: outcome.status,
    code: outcome.code,
    decision: 'ask',
    reason: asked.request && 'The request changed, so earlier approvals are void.',
    rule: { ...rule, reasons: rule.reasons.map(scrub) },
    summary: scrub(review.summary),
    digest: request?.digest,
    expiresAt: request?.expiresAt,
    duplicate,
    untrusted: untrusted.length > 0 ? untrusted : undefined,
  })
  return { next: 'answer', outcome }
}
