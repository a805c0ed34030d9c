import type { Json, JsonObject } from '../envelope/json.js'
import type { Duplicate, Operation, Rule, ShownReview } from '../ledger/operation.js'
import { needsOf } from '../ledger/requests.js'
import type { Actor } from '../tool/actor.js'
import type { Effect, UntrustedSource } from '../tool/definition.js'
import type { Needs, Status } from '../tool/outcome.js'
import { outcomeOf } from './report.js'

/** An operation as a reviewer sees it. It holds inert text and digests, so it is never for the model. */
export interface OperationView {
  readonly operationId: string
  readonly tenantId: string
  readonly traceId: string
  readonly service: string
  readonly tool: string
  readonly effect: Effect
  readonly actor: Actor
  readonly conversationId?: string
  readonly createdAt: number
  readonly attempt: number
  /** `pending` with `in_progress` is running, or is approved and waits for its requester to come back. */
  readonly status: Status
  readonly code?: string
  readonly message?: string
  /** Absent once its key has lapsed, like `output`. */
  readonly arguments?: JsonObject
  /** Fields of `arguments` that hold the model's free text. */
  readonly inert: readonly string[]
  readonly resources: readonly string[]
  /** What the model had read when it proposed this. */
  readonly untrusted: readonly UntrustedSource[]
  readonly duplicate?: Duplicate
  /** The request to people, if there was one. */
  readonly approval?: {
    readonly digest: string
    readonly requestedAt: number
    readonly expiresAt: number
    readonly rule: Rule
    readonly review: ShownReview
    readonly needs: Needs
    readonly approvedBy: readonly { readonly id: string; readonly at: number }[]
    /** What was asked before, when a recheck brought the request back. */
    readonly previous?: { readonly rule: Rule; readonly review: ShownReview }
  }
  readonly dispatchedAt?: number
  readonly endedAt?: number
  readonly output?: Json
}

export function viewOf(operation: Operation): OperationView {
  const { id, tenantId, traceId, service, tool, effect, actor, conversationId, createdAt, attempt } = operation
  const { content, resources, untrusted, duplicate, request, dispatch, ending } = operation
  const { status, code, message, output } = outcomeOf(operation)
  const approval = request && {
    digest: request.digest,
    requestedAt: request.requestedAt,
    expiresAt: request.expiresAt,
    rule: request.rule,
    review: request.review,
    needs: needsOf(operation),
    approvedBy: request.consents.map(({ approver, at }) => ({ id: approver.id, at })),
    previous: request.previous,
  }
  // A copy, since the operation may still be in use by the call that saved it.
  return structuredClone({
    ...{ operationId: id, tenantId, traceId, service, tool, effect, actor, conversationId, createdAt, attempt },
    ...{ status, code, message, arguments: content?.args, inert: content?.inert ?? [], resources, untrusted },
    ...{
      duplicate,
      approval,
      dispatchedAt: dispatch?.at,
      endedAt: ending?.state === operation.state ? ending.at : undefined,
      output: output as Json | undefined,
    },
  })
}
