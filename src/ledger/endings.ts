import type { Refusal } from '../tool/outcome.js'
import { type AuditEntry, about } from './audit-event.js'
import { charge, giveBack } from './budgets.js'
import { noteWrite } from './last-writes.js'
import { type Ending, isInFlight, type Operation, type Result } from './operation.js'
import type { Workspace } from './workspace.js'

export type Detail = Partial<AuditEntry>

export function codeOf(ending: Ending): string | undefined {
  if (ending.state === 'succeeded') return ending.output === undefined ? 'output_withheld' : undefined
  return ending.state === 'failed' ? 'tool_failed' : ending.code
}

function end(workspace: Workspace, operation: Operation, ending: Ending, detail: Detail): Operation {
  const { state } = ending
  workspace.record({ type: state, ...about(operation), status: state, code: codeOf(ending), ...detail })
  return workspace.save({
    ...operation,
    state,
    ending: { at: workspace.now, seq: workspace.head.seq, ...ending },
    lease: undefined,
    deliveredAt: undefined,
    handingUntil: undefined,
  })
}

/** Ends an operation that was never dispatched in this attempt. */
export function refuse(workspace: Workspace, operation: Operation, refusal: Refusal, detail: Detail = {}): Operation {
  const { code, message } = refusal
  return end(workspace, operation, { state: 'refused', code, message }, detail)
}

/** Gives up a claim. A request goes back to waiting, with its approvals. */
export const release = (workspace: Workspace, operation: Operation): Operation =>
  workspace.save({ ...operation, state: operation.request ? 'pending' : 'released', lease: undefined })

/** Records what the present attempt came to. */
export function finish(workspace: Workspace, operation: Operation, result: Result, detail: Detail = {}): Operation {
  const ending = result.state === 'succeeded' ? result : (operation.lateSuccess ?? result)
  const { dispatch } = operation
  if (dispatch && ending.state === 'failed') giveBack(workspace, dispatch.charges, dispatch.at)
  // A success that overrides a failure takes back the share that the failure returned.
  const wasGivenBack = operation.state !== 'dispatched' && operation.state !== 'unknown'
  if (dispatch && ending.state === 'succeeded' && wasGivenBack) charge(workspace, dispatch.charges)

  const ended = end(workspace, { ...operation, lateSuccess: undefined }, ending, detail)
  if (ending.state === 'succeeded' && ended.effect !== 'read') noteWrite(workspace, ended)
  return ended
}

/** Takes in the result of `attempt` from its worker, however much has happened since it was dispatched. */
export function takeResult(
  workspace: Workspace,
  operation: Operation,
  attempt: number,
  result: Result,
  detail: Detail,
): Operation {
  const { state, ending } = operation
  const isCurrent = attempt === operation.attempt
  if (isCurrent && state === 'dispatched') return finish(workspace, operation, result, detail)

  const late: Detail = { ...detail, type: 'late_result', attempt }
  if (isCurrent && state === 'unknown')
    return finish(workspace, operation, result, result.state === 'unknown' ? detail : late)

  const alreadyKnown = ending?.state === 'succeeded' && state === 'succeeded' && ending.output !== undefined
  if (result.state === 'succeeded' && !alreadyKnown && state !== 'succeeded') {
    // The later attempt must keep its resources until it ends.
    if (state !== 'dispatched')
      return finish(workspace, operation, operation.content ? result : { state: 'succeeded' }, late)
    workspace.record({ ...about(operation), ...late, type: 'late_result', reason: 'An earlier attempt succeeded.' })
    return workspace.save({ ...operation, lateSuccess: result })
  }

  const reason = `The attempt came to "${result.state}" after the operation was already ${isInFlight(operation) ? 'tried again' : state}.`
  workspace.record({ ...about(operation), ...late, type: 'late_result', reason })
  const fillsOutput =
    result.state === 'succeeded' && ending?.state === 'succeeded' && !alreadyKnown && operation.content
  return fillsOutput ? workspace.save({ ...operation, ending: { ...ending, output: result.output } }) : operation
}
