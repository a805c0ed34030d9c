import type { Ending, Operation } from '../ledger/operation.js'
import { awaitsPeople, needsOf } from '../ledger/requests.js'
import type { Needs, Outcome, UnknownCode } from '../tool/outcome.js'

const UNKNOWN_CAUSES: Record<UnknownCode, string> = {
  timeout: 'The tool did not answer in time.',
  tool_error: 'The tool broke off with an error.',
  interrupted: 'The call was interrupted after it was sent.',
  unrecorded: 'The call was sent, but its result could not be recorded.',
}

const REPLAYED = 'This call already ran. This is its earlier result, and nothing new happened.'
const WITHHELD = 'The call ran, but its result cannot be shown. Do not send it again to get the result.'
const NOT_SENT = 'The call was interrupted before it was sent. Nothing was done, and it may be sent again.'

type Ids = { readonly traceId: string; readonly operationId?: string }

export function outcomeOfEnding(ending: Ending, ids: Ids, replayed = false): Outcome {
  switch (ending.state) {
    case 'succeeded': {
      const { output } = ending
      const again = replayed ? ({ replayed, message: REPLAYED } as const) : undefined
      if (output !== undefined) return { status: 'succeeded', output, ...again, ...ids }
      const message = replayed ? `${WITHHELD} It ran earlier, and nothing new happened.` : WITHHELD
      return { status: 'succeeded', code: 'output_withheld', ...again, message, ...ids }
    }
    case 'failed':
      return { status: 'failed', code: 'tool_failed', message: ending.message, ...ids }
    case 'refused':
      return { status: 'refused', code: ending.code, message: ending.message, ...ids }
    case 'unknown': {
      const message = `${UNKNOWN_CAUSES[ending.code]} It may have happened. Do not retry it or do it another way; tell the user that it needs checking.`
      return { status: 'unknown', code: ending.code, message, ...ids }
    }
  }
}

/** Where the operation stands, in words for the model. */
export function outcomeOf(operation: Operation, replayed = false): Outcome {
  const { state, ending, request } = operation
  const ids = { traceId: operation.traceId, operationId: operation.id }
  if (ending?.state === state) return outcomeOfEnding(ending, ids, replayed)
  if (state === 'released') return { status: 'refused', code: 'cancelled', message: NOT_SENT, ...ids }

  if (request && awaitsPeople(operation)) {
    const needs = needsOf(operation)
    const code = operation.duplicate && needs.confirmation ? 'possible_duplicate' : 'approval_required'
    const message = [
      `Not run yet: it needs ${describeNeeds(needs)}.`,
      ...request.rule.reasons,
      'Tell the user that it is waiting. Once it is approved, the identical call runs it; a changed call is a new request.',
    ].join(' ')
    const approval = { digest: request.digest, expiresAt: request.expiresAt, needs }
    return { status: 'pending', code, message, approval, ...ids }
  }
  const message =
    state === 'pending'
      ? 'It is approved and has not run yet. The identical call runs it.'
      : 'This call is already running. Do not change it; the identical call will give its result.'
  return { status: 'pending', code: 'in_progress', message, ...ids }
}

function describeNeeds({ confirmation, approvals, roles }: Needs): string {
  const people = `${approvals === 1 ? 'approval' : `${approvals} approvals`} (${roles.join(' or ')})`
  return [confirmation && "the user's confirmation", approvals > 0 && people].filter(Boolean).join(' and ')
}

/** Added to a refusal of a repeat, so that the model is not left to think that nothing happened. */
export function describeEarlier({ state }: Operation): string {
  if (state === 'succeeded') return ' An identical earlier call succeeded.'
  if (state === 'unknown') return ' The outcome of an identical earlier call is unknown: it may have happened.'
  if (state === 'pending') return ' The request for this call is still pending, and has not run.'
  if (state === 'claimed' || state === 'dispatched') return ' An identical earlier call is still in progress.'
  return state === 'failed' ? ' An identical earlier call failed, and changed nothing.' : ''
}
