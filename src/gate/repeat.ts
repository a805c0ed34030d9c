import { markConversation, markSlot } from '../ledger/marks.js'
import { type Duplicate, isInFlight, type Operation } from '../ledger/operation.js'
import { type Relation, relate, unseenSuccesses } from '../ledger/repeats.js'
import { awaitsPeople, isIntact } from '../ledger/requests.js'
import type { Workspace } from '../ledger/workspace.js'
import type { Answer, Call, Visit } from './call.js'
import type { Next, Progress } from './progress.js'
import { recordOf, scrubberOf } from './records.js'
import { flooded } from './refusals.js'
import { outcomeOf } from './report.js'

/** Each is a row in an index. */
const MAX_CONVERSATIONS = 20

/** How the call stands to the operations that came before it. */
export function relationOf(workspace: Workspace, call: Call, { follows }: Progress): Relation {
  const { conversation, resumes, repeats } = call.visit
  const followed = follows === undefined ? undefined : workspace.operation(follows)
  if (followed && (followed.state !== 'released' || resumes)) return { is: 'same', operation: followed }

  const relation = relate(workspace, call.key(), conversation, call.tool.onRepeat)
  if (!repeats || relation.is === 'conflict') return relation
  // Asking twice for one repeat is itself a repeat.
  if (relation.is === 'same' && relation.operation.id !== repeats.id) {
    const { state, duplicate } = relation.operation
    if (state === 'succeeded' || state === 'failed' ? duplicate?.of.includes(repeats.id) : state !== 'refused')
      return relation
  }
  return { is: 'new', duplicate: { of: [repeats.id], why: 'repeated_on_purpose' } }
}

/** Answers a repeat from the operation that it repeats, unless that operation is ready to be tried. */
export function answerRepeat(workspace: Workspace, call: Call, found: Operation, progress: Progress): Next | undefined {
  const { visit, tool } = call
  const isFollowed = progress.follows === found.id
  const operation = seenFrom(workspace, found, visit.conversation)
  const { state, request } = operation

  if (isInFlight(operation) && progress.canJoin) return { next: 'join', operation }
  if (state === 'unknown' && tool.definition.reconcile && !progress.hasReconciled)
    return { next: 'reconcile', operation }
  // Its worker is about to note the delivery, after which this call is a new operation.
  if (tool.onRepeat === 'run' && !isFollowed && !operation.key.explicit && isBeingHanded(workspace, operation)) {
    if (progress.hasTimeLeft()) return { next: 'wait', behind: operation.id }
  }

  if ((state === 'failed' || state === 'released') && !isFollowed) return undefined
  if (state === 'released' && !visit.resumes) return undefined
  if (state === 'pending') {
    const isCurrent = request?.toolPrint === tool.print() && isIntact(workspace.keyring, operation)
    if (!isCurrent || !awaitsPeople(operation)) return undefined
    const flood = flooded(workspace, visit, operation)
    if (flood) return flood
  }
  if (state === 'succeeded' || state === 'failed') noteUntrusted(workspace, call)
  return reportAgain(workspace, visit, operation)
}

export function reportAgain(workspace: Workspace, visit: Visit, operation: Operation): Answer {
  const outcome = outcomeOf(operation, true)
  workspace.record({ ...recordOf('repeated', visit, operation), status: outcome.status, code: outcome.code })
  return { next: 'answer', outcome, operation }
}

export function noteUntrusted(workspace: Workspace, call: Call): void {
  const { name, untrusted } = call.tool.definition
  if (!untrusted || !call.visit.hasCaller) return
  markConversation(workspace, markSlot(call.visit), { tool: name, resources: call.resources.map(scrubberOf(call)) })
}

/** Once its result is delivered, an operation matches only from the conversations that have sent it. */
export function seenFrom(workspace: Workspace, operation: Operation, conversation: string): Operation {
  const { conversations, content } = operation
  if (!content || conversations.includes(conversation)) return operation
  return workspace.save({ ...operation, conversations: [...conversations, conversation].slice(-MAX_CONVERSATIONS) })
}

export const isBeingHanded = (workspace: Workspace, { deliveredAt, handingUntil = 0 }: Operation): boolean =>
  deliveredAt === undefined && handingUntil > workspace.leaseNow

/** The actor's successes that this call may be a rewording of, since their results never arrived. */
export function unseenBefore(workspace: Workspace, call: Call): Operation[] {
  const { visit, tool, resources } = call
  // With a key of its own, the application has said which operation this is.
  if (tool.onRepeat === 'run' || visit.idempotencyKey !== undefined) return []
  const subject = { service: visit.context.options.service, actor: visit.actor, tool: tool.definition.name, resources }
  return unseenSuccesses(workspace, subject)
}

export const followsUnseen = (unseen: readonly Operation[]): Duplicate | undefined =>
  unseen.length > 0 ? { of: unseen.slice(0, 5).map(({ id }) => id), why: 'follows_unseen' } : undefined
