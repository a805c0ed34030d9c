import { setTimeout as sleep } from 'node:timers/promises'
import { codeOf, takeResult } from '../ledger/endings.js'
import { markSlot } from '../ledger/marks.js'
import type { Operation } from '../ledger/operation.js'
import type { Workspace } from '../ledger/workspace.js'
import type { Answer, Visit } from './call.js'
import { budgetSlotsOf } from './decide.js'
import { type Attempted, execute } from './execute.js'
import type { Dispatched } from './progress.js'
import { recordOf } from './records.js'
import { noteUntrusted } from './repeat.js'
import { outcomeOf, outcomeOfEnding } from './report.js'

/** How long a live worker needs, at most, between committing a result and noting its delivery. */
const HANDING_MS = 2_000
/** About two minutes in all: longer than a database takes to restart. */
const RETRY_DELAYS_MS = [100, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 40_000, 40_000]

/** Steps 11 and 12. It never throws, since the call may have happened. */
export async function runAndRecord(dispatched: Dispatched): Promise<Answer> {
  const { call, operation } = dispatched
  const { late, ...attempted } = await execute(dispatched)
  const recorded = commit(dispatched, attempted, call.visit.hasCaller && !call.visit.signal?.aborted)
  void late?.then(async (last) => {
    await recorded.catch(() => {})
    // The usual end of an aborted handler adds nothing to what is known.
    if (last.result.state !== 'unknown') await keepTrying(dispatched, last, [0, ...RETRY_DELAYS_MS])
  })
  try {
    return await recorded
  } catch {
    void keepTrying(dispatched, attempted, RETRY_DELAYS_MS)
    const ids = { traceId: operation?.traceId ?? call.visit.traceId, ...(operation && { operationId: operation.id }) }
    return { next: 'answer', outcome: outcomeOfEnding({ state: 'unknown', code: 'unrecorded' }, ids) }
  }
}

/** Records a result that no caller is waiting for. If it cannot, the operation stays `unknown`. */
async function keepTrying(dispatched: Dispatched, attempted: Attempted, delays: readonly number[]): Promise<void> {
  for (const delay of delays) {
    if (delay > 0) await sleep(delay, undefined, { ref: false })
    try {
      await dispatched.call.visit.context.track(() => commit(dispatched, attempted, false))
      return
    } catch {
      if (dispatched.call.visit.context.isClosing) return
    }
  }
}

function commit(dispatched: Dispatched, attempted: Attempted, isHanding: boolean): Promise<Answer> {
  const { call, operation } = dispatched
  const { visit, tool } = call
  const wanted = {
    operations: operation ? [operation.id] : [],
    slots: [
      ...(attempted.result.state === 'failed' ? budgetSlotsOf(call) : []),
      ...(tool.definition.untrusted ? [markSlot(visit)] : []),
    ],
  }
  return visit.context.ledger.run(visit.actor.tenantId, wanted, (workspace) => {
    const answer = operation
      ? recordAttempt(workspace, operation, attempted, isHanding)
      : recordRead(workspace, dispatched, attempted)
    if (answer.outcome.status !== 'unknown') noteUntrusted(workspace, call)
    return answer
  })
}

function recordRead(workspace: Workspace, { call }: Dispatched, { result, detail }: Attempted): Answer {
  const entry = recordOf(result.state, call.visit)
  entry.tool = call.tool.definition.name
  entry.status = result.state
  entry.code = codeOf(result)
  workspace.record(Object.assign(entry, detail))
  return { next: 'answer', outcome: outcomeOfEnding(result, { traceId: call.visit.traceId }) }
}

function recordAttempt(
  workspace: Workspace,
  sent: Operation,
  { result, detail }: Attempted,
  isHanding: boolean,
): Answer {
  const stored = workspace.operationAsStored(sent.id) ?? sent
  const ended = takeResult(workspace, stored, sent.attempt, result, detail)
  const hasResult = ended.state === 'succeeded' || ended.state === 'failed'
  const operation =
    isHanding && hasResult ? workspace.save({ ...ended, handingUntil: workspace.leaseNow + HANDING_MS }) : ended
  // Others may have moved on meanwhile; this caller is told of its own attempt unless the operation has succeeded.
  const isOvertaken = operation.state === 'succeeded' && result.state !== 'succeeded'
  const outcome = isOvertaken
    ? outcomeOf(operation)
    : outcomeOfEnding(result, { traceId: sent.traceId, operationId: sent.id })
  return { next: 'answer', outcome, operation: operation.state === outcome.status ? operation : undefined }
}

/**
 * Notes, after the caller has it, that an ending arrived. It is not awaited and need not be synced: if the note is
 * lost, the operation only goes on matching from every conversation.
 */
export function noteDelivery({ context, hasCaller, signal }: Visit, { operation }: Answer): void {
  if (!operation || !hasCaller || signal?.aborted || operation.deliveredAt !== undefined) return
  const { id, state, ending, tenantId } = operation
  if (state !== ending?.state || state === 'unknown') return
  // An injected clock may be moved before the note is written.
  const at = context.ledger.now?.()
  const noted = context.ledger.run(tenantId, { operations: [id] }, (workspace) => {
    const now = workspace.operation(id)
    if (now?.state !== state || now.ending?.seq !== ending.seq || now.deliveredAt !== undefined) return
    workspace.save({ ...now, deliveredAt: Math.floor(at ?? workspace.now), handingUntil: undefined })
  })
  noted.catch(() => {})
}
