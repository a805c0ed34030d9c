import { type JsonObject, shorten } from '../envelope/json.js'
import type { AuditEntry } from '../ledger/audit-event.js'
import { refuse } from '../ledger/endings.js'
import { countFruitless, floodSlot } from '../ledger/flood.js'
import type { Operation } from '../ledger/operation.js'
import { findSame, lookupTags } from '../ledger/repeats.js'
import { awaitsPeople } from '../ledger/requests.js'
import type { Workspace } from '../ledger/workspace.js'
import type { Outcome, Refusal } from '../tool/outcome.js'
import type { Answer, Call, Visit } from './call.js'
import { proposalRecord, recordOf, scrubberOf } from './records.js'
import { publicPart, redactArguments, redacted, scrubberFor, withoutSecrets } from './redact.js'
import type { Registered } from './registry.js'
import { describeEarlier } from './report.js'

/** As much of a proposal as had been read when it was refused. */
export interface Fragment {
  readonly name?: unknown
  readonly raw?: unknown
  readonly tool?: Registered
  readonly sent?: JsonObject
}

/** Counts a call that came to nothing. Past the actor's limit it is turned away, and recorded only as a count. */
export function flooded(workspace: Workspace, visit: Visit, earlier?: Operation): Answer | undefined {
  const { actor, traceId, context } = visit
  const who = { traceId, service: context.options.service, actorId: actor.id }
  const flood = countFruitless(workspace, floodSlot(actor.id), context.limits.maxRefusalsPerMinute, who)
  if (!flood) return undefined
  context.floods.set(JSON.stringify([actor.tenantId, actor.id]), actor)
  const seconds = Math.ceil((flood.until - workspace.now) / 1000)
  const message = `Too many calls were refused or left waiting. Stop, and try again in ${seconds} s.${earlier ? describeEarlier(earlier) : ''}`
  const outcome = {
    status: 'refused',
    code: 'limit_exceeded',
    message,
    retryAt: flood.until,
    traceId: flood.traceId,
  } as const
  return { next: 'answer', outcome }
}

function recordRefusal(
  workspace: Workspace,
  visit: Visit,
  refusal: Refusal,
  entry: AuditEntry,
  scrub: (text: string) => string,
  earlier?: Operation,
): Answer {
  const flood = flooded(workspace, visit, earlier)
  if (flood) return flood
  const { code, issues, retryAt } = refusal
  const message = withoutSecrets(visit, refusal.message) + (earlier ? describeEarlier(earlier) : '')
  workspace.record({ ...entry, status: 'refused', code, ...reasonsOf({ ...refusal, message }, scrub) })
  const { traceId, operationId } = entry
  const extras = { ...(issues && { issues }), ...(retryAt && { retryAt }), ...(operationId && { operationId }) }
  return { next: 'answer', outcome: { status: 'refused', code, message, traceId, ...extras } }
}

const reasonsOf = ({ code, message, error }: Refusal, scrub: (text: string) => string) => ({
  decision: code === 'denied' ? ('deny' as const) : undefined,
  reason: scrub(message),
  error: error && scrub(error),
})

/** Refuses a proposal that did not get past the schema. */
export async function refuseProposal(visit: Visit, refusal: Refusal, fragment: Fragment = {}): Promise<Outcome> {
  const { ledger } = visit.context
  const { name, raw, tool, sent } = fragment
  const earlier = visit.resumes ?? visit.repeats
  const entry = recordOf('refused', visit, earlier)
  if (tool) entry.tool = tool.definition.name
  else if (typeof name === 'string') entry.requestedTool = shorten(name, 200)
  if (tool && sent) entry.arguments = redactArguments(ledger.keyring, tool, sent)
  else if (typeof raw === 'string') {
    entry.arguments =
      refusal.code === 'too_large' ? { $redacted: { length: raw.length } } : redacted(ledger.keyring, raw)
  }
  const scrub = scrubberFor(visit, tool, sent)
  if (tool)
    entry.issues = refusal.issues?.map(({ path, message }) => ({
      path: publicPart(tool, path),
      message: scrub(message),
    }))
  const answer = await ledger.run(visit.actor.tenantId, { slots: [floodSlot(visit.actor.id)] }, (workspace) =>
    recordRefusal(workspace, visit, refusal, entry, scrub, earlier),
  )
  return answer.outcome
}

/** Refuses this call and leaves `earlier`, the operation that it repeats, as it is. */
export const refuseCall = (workspace: Workspace, call: Call, refusal: Refusal, earlier?: Operation): Answer =>
  recordRefusal(workspace, call.visit, refusal, proposalRecord('refused', call, earlier), scrubberOf(call), earlier)

/** A verdict on the call itself, as against a passing fault or a limit, ends its operation and any approval. */
export const isFinal = ({ code }: Refusal): boolean =>
  code === 'denied' || code === 'not_found' || code === 'rule_failed'

export function refuseOperation(workspace: Workspace, call: Call, refusal: Refusal, operation: Operation): Answer {
  const { code } = refusal
  const message = withoutSecrets(call.visit, refusal.message)
  const detail = { ...proposalRecord('refused', call, operation), ...reasonsOf(refusal, scrubberOf(call)) }
  refuse(workspace, operation, { code, message }, detail)
  const outcome = { status: 'refused', code, message, traceId: operation.traceId, operationId: operation.id } as const
  return { next: 'answer', outcome }
}

/** Refuses a call that `load` or `authorize` stopped. It may be a repeat, and then the model is told of the first. */
export function refuseUnauthorized(call: Call, refusal: Refusal): Promise<Answer> {
  const { actor, conversation, context, resumes } = call.visit
  const isKeyed = !resumes && call.tool.definition.effect !== 'read'
  const wanted = {
    operations: resumes ? [resumes.id] : [],
    tags: isKeyed ? lookupTags(call.key(), conversation) : [],
    slots: [floodSlot(actor.id)],
  }
  return context.ledger.run(actor.tenantId, wanted, (workspace) => {
    const earlier = isKeyed ? findSame(workspace, call.key(), conversation) : resumes && workspace.operation(resumes.id)
    const isApproved = earlier?.state === 'pending' && !awaitsPeople(earlier)
    return isApproved && isFinal(refusal)
      ? refuseOperation(workspace, call, refusal, earlier)
      : refuseCall(workspace, call, refusal, earlier)
  })
}
