import { createHash } from 'node:crypto'
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type ElicitRequestFormParams,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  ProtocolError,
  ProtocolErrorCode,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server'
import { CallsealError } from '../../tool/errors.js'
import type { Exchange } from './call-tool.js'
import { questionFor } from './question.js'

interface Answer {
  readonly action: 'accept' | 'decline' | 'cancel'
  readonly content?: Readonly<Record<string, unknown>>
}

const KEY = 'confirmation'
const OPEN_FOR_MS = 10 * 60_000
/** By digest, so that a retry joins the question that is already on the screen. */
const openQuestions = new WeakMap<Server, Map<string, Promise<unknown>>>()

const envelopeOf = ({ mcpReq }: ServerContext) => mcpReq.envelope as Record<string, unknown> | undefined

export const isModern = (context: ServerContext): boolean =>
  envelopeOf(context)?.[CLIENT_CAPABILITIES_META_KEY] !== undefined

export function canElicit({ server, context }: Exchange): boolean {
  const declared = envelopeOf(context)?.[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined
  const { elicitation } = declared ?? server.getClientCapabilities() ?? {}
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined)
}

/**
 * Names what was shown. The digest binds the actor, the arguments and the expiry, and the ledger uses it once, so the
 * state needs no key of its own and holds across restarts and replicas.
 */
const stateOf = (operationId: string, digest: string) =>
  `${operationId} ${createHash('sha256').update(`elicitation ${digest}`).digest('base64url')}`

/** The 2026 way: the question is the result, and the client sends the call again with the answer. */
export async function askInResult(
  exchange: Exchange,
  operationId: string,
  digest: string,
): Promise<InputRequiredResult> {
  const question = await questionFor(exchange.service.gate, operationId)
  return inputRequired({
    inputRequests: { [KEY]: inputRequired.elicit(question) },
    requestState: stateOf(operationId, digest),
  })
}

/** Records the answer that a call carries, if it is to the caller's own request as that now stands. */
export async function takeCarriedAnswer(exchange: Exchange): Promise<'dismissed' | undefined> {
  const { service, context, who } = exchange
  const state = context.mcpReq.requestState()
  if (typeof state !== 'string') return undefined
  const [operationId = ''] = state.split(' ')
  const operation = await service.gate.operations.get(operationId)
  const isOwn = operation?.actor.id === who.actor.id && operation.tenantId === who.actor.tenantId
  const approval = isOwn ? operation.approval : undefined
  if (!approval || state !== stateOf(operationId, approval.digest)) {
    const message = 'The answer is not to the request as it now stands, so nothing ran. Send the call again.'
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, message, { reason: 'invalid_request_state' })
  }
  const answer = inputResponse(context.mcpReq.inputResponses, KEY)
  if (answer.kind !== 'elicit' || !approval.needs.confirmation) return undefined
  return (await record(exchange, operationId, approval.digest, answer)) ? undefined : 'dismissed'
}

/**
 * The 2025 way: the question is a request of ours, while the client's own timer runs. So the call waits only briefly,
 * and a later answer is recorded for the next call to find. Returns how much of the wait is left for other people.
 */
export async function askOverConnection(exchange: Exchange, operationId: string, digest: string): Promise<number> {
  const { service, server, context } = exchange
  const question = await questionFor(service.gate, operationId)
  const open = openQuestions.get(server) ?? new Map<string, Promise<unknown>>()
  const answered =
    open.get(digest) ??
    elicit(context, question)
      .then((answer) => record(exchange, operationId, digest, answer))
      .catch((error) => void service.report(error))
      .finally(() => open.delete(digest))
  openQuestions.set(server, open.set(digest, answered))

  const giveUpAt = performance.now() + service.waitMs
  let timer: NodeJS.Timeout | undefined
  const timeUp = new Promise<false>((resolve) => {
    timer = setTimeout(resolve, service.waitMs, false).unref()
  })
  const isAnswered = await Promise.race([answered, timeUp])
  clearTimeout(timer)
  return isAnswered ? Math.max(0, giveUpAt - performance.now()) : 0
}

/** A client that fails to ask, or leaves, has given no answer. */
const elicit = ({ mcpReq }: ServerContext, params: ElicitRequestFormParams): Promise<Answer> =>
  mcpReq.send({ method: 'elicitation/create', params }, { timeout: OPEN_FOR_MS }).catch(() => ({ action: 'cancel' }))

/** False if the person said neither yes nor no. */
async function record({ service, who }: Exchange, operationId: string, digest: string, answer: Answer) {
  const confirm = answer.action === 'accept' ? answer.content?.confirm : answer.action === 'decline' ? false : undefined
  if (typeof confirm !== 'boolean') return false
  const approver = who.actor
  try {
    if (confirm) await service.gate.approve(operationId, { approver, digest })
    else await service.gate.reject(operationId, { approver })
  } catch (error) {
    // The request has moved on. The gate has audited that, and the call will say where it stands.
    if (!(error instanceof CallsealError) || error.code === 'store_unavailable') throw error
  }
  return true
}
