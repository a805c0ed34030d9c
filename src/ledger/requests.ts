import { canonicalJson } from '../envelope/canonical.js'
import { type Actor, holdsAnyRole } from '../tool/actor.js'
import type { Needs } from '../tool/outcome.js'
import { newId } from './ids.js'
import { type Keyring, sameSeal } from './keyring.js'
import type { ApprovalRequest, Consent, Operation } from './operation.js'
import type { Workspace } from './workspace.js'

/** The latest time that a `Date` can hold. */
const LAST_TIME = 8.64e15

/** What a person is asked to agree to, beside the operation's own arguments. */
export type Question = Pick<ApprovalRequest, 'toolPrint' | 'rule' | 'review'>

type Bound = Question & Pick<ApprovalRequest, 'nonce' | 'expiresAt'>

export function digestOf(keyring: Keyring, operation: Operation, request: Bound): string {
  const { toolPrint, rule, review, nonce, expiresAt } = request
  const bound = canonicalJson({
    operation: operation.id,
    attempt: operation.attempt,
    tenant: operation.tenantId,
    service: operation.service,
    actor: operation.actor.id,
    tool: [operation.tool, operation.effect, toolPrint],
    resources: operation.resources,
    arguments: operation.content?.args ?? null,
    review: { summary: review.summary, facts: review.facts },
    rule,
    expiresAt,
    nonce,
  })
  return `v1:${keyring.seal(`approval v1 ${bound}`)}`
}

/** False if the stored request is not the one that its digest was made for. */
export const isIntact = (keyring: Keyring, operation: Operation): boolean =>
  operation.request !== undefined && sameSeal(operation.request.digest, digestOf(keyring, operation, operation.request))

/** The operation, waiting under a new digest. Any earlier approvals are void. */
export function withRequest(workspace: Workspace, operation: Operation, question: Question): Operation {
  const expiresAt = Math.min(workspace.now + question.rule.expiresInMs, LAST_TIME)
  const bound = { ...question, nonce: newId(), expiresAt }
  const request: ApprovalRequest = {
    ...bound,
    digest: digestOf(workspace.keyring, operation, bound),
    requestedAt: workspace.now,
    consents: [],
    previous: operation.request && { rule: operation.request.rule, review: operation.request.review },
  }
  return { ...operation, state: 'pending', lease: undefined, request }
}

const consentSeal = (keyring: Keyring, digest: string, { id, tenantId, roles }: Actor) =>
  keyring.seal(`consent v1 ${JSON.stringify([digest, id, tenantId, roles])}`)

export function consentOf(workspace: Workspace, digest: string, { id, tenantId, roles }: Actor): Consent {
  const approver = { id, tenantId, roles }
  return { approver, at: workspace.now, seal: consentSeal(workspace.keyring, digest, approver) }
}

export const isGenuine = (keyring: Keyring, digest: string, { approver, seal }: Consent): boolean =>
  sameSeal(seal, consentSeal(keyring, digest, approver))

/** May this person answer the request at all? The requester only ever confirms; others only approve. */
export function isEligible({ tenantId, actor, request }: Operation, person: Actor): boolean {
  if (!request || person.tenantId !== tenantId) return false
  return person.id === actor.id ? request.rule.confirm : holdsAnyRole(person, request.rule.roles)
}

export function needsOf({ actor, request }: Operation): Needs {
  const { confirm = false, count = 0, roles = [] } = request?.rule ?? {}
  const people = new Set(request?.consents.map(({ approver }) => approver.id))
  const confirmed = people.delete(actor.id)
  return { confirmation: confirm && !confirmed, approvals: Math.max(0, count - people.size), roles }
}

export function awaitsPeople(operation: Operation): boolean {
  if (operation.state !== 'pending') return false
  const { confirmation, approvals } = needsOf(operation)
  return confirmation || approvals > 0
}
