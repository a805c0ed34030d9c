import { refuse } from '../ledger/endings.js'
import type { Operation } from '../ledger/operation.js'
import { awaitsPeople } from '../ledger/requests.js'
import type { Actor } from '../tool/actor.js'
import { MAX_TIMER_MS } from '../tool/check-definition.js'
import { CallsealError } from '../tool/errors.js'
import type { Outcome } from '../tool/outcome.js'
import type { Visit } from './call.js'
import type { Context } from './context.js'
import { within } from './deadline.js'
import { findOperation } from './operations.js'
import { propose } from './pipeline.js'
import { currentActor } from './recheck.js'
import { recordOf } from './records.js'
import { refuseProposal } from './refusals.js'
import { reportAgain } from './repeat.js'
import { outcomeOf } from './report.js'
import { type Traceable, tracing } from './tracing.js'
import { unattendedVisit } from './visit.js'

/** How soon an answer given on another machine is noticed. */
const POLL_MS = 200

/** Another actor's operation gets the same answer as one that does not exist. */
async function withOwn(visit: Visit, id: string, work: (operation: Operation) => Promise<Outcome>): Promise<Outcome> {
  const { actor, context } = visit
  const found = await findOperation(context, id)
  const isOwn =
    found?.tenantId === actor.tenantId && found.actor.id === actor.id && found.service === context.options.service
  return isOwn ? work(found) : refuseProposal(visit, { code: 'not_found', message: 'There is no such operation.' })
}

/** A stored call goes through the whole pipeline again. Once its arguments are erased, it can only be reported. */
async function proposeAgain(visit: Visit, operation: Operation): Promise<Outcome> {
  const { content, tool, tenantId } = operation
  if (content) return propose(visit, { name: tool, arguments: content.sent ?? content.args })
  return (await visit.context.ledger.run(tenantId, {}, (workspace) => reportAgain(workspace, visit, operation))).outcome
}

export const resume = (visit: Visit, operationId: string): Promise<Outcome> =>
  withOwn(visit, operationId, (operation) => proposeAgain({ ...visit, resumes: operation }, operation))

export const repeat = (visit: Visit, operationId: string): Promise<Outcome> =>
  withOwn(visit, operationId, (operation) => {
    const { state, content } = operation
    if (!content) {
      const message = 'The arguments of that operation have been erased. Send the call again.'
      return refuseProposal(visit, { code: 'not_found', message })
    }
    const isOver = state === 'succeeded' || state === 'failed' || state === 'refused'
    return proposeAgain(isOver ? { ...visit, repeats: operation } : { ...visit, resumes: operation }, operation)
  })

export const cancel = (visit: Visit, operationId: string): Promise<Outcome> =>
  withOwn(visit, operationId, async ({ id, tenantId }) => {
    const { operation, outcome } = await visit.context.ledger.run(tenantId, { operations: [id] }, (workspace) => {
      const found = workspace.operation(id) as Operation
      // Resuming a running operation would wait for its end.
      if (found.state === 'dispatched')
        return { operation: found, outcome: reportAgain(workspace, visit, found).outcome }
      if (found.state !== 'pending' && found.state !== 'claimed') return { operation: found }
      const refusal = { code: 'cancelled', message: 'The request was withdrawn. Nothing was done.' } as const
      const withdrawn = refuse(workspace, found, refusal, recordOf('cancelled', visit, found))
      return { operation: withdrawn, outcome: outcomeOf(withdrawn) }
    })
    // Too late to withdraw, so say what became of it, as far as the actor may still know.
    return outcome ?? proposeAgain({ ...visit, resumes: operation }, operation)
  })

export async function resumeUnattended(context: Context, operationId: string): Promise<Outcome> {
  if (!context.options.resolveActor) {
    throw new CallsealError('invalid_option', "`gate.resume` needs `resolveActor`, to know the requester's rights now.")
  }
  const operation = await findOperation(context, operationId)
  if (operation?.service !== context.options.service)
    throw new CallsealError('not_found', 'There is no such operation.')

  const work: Traceable = async (traceId = operation.traceId) => {
    const visit = unattendedVisit(context, operation, await requesterOf(context, operation))
    return proposeAgain({ ...visit, traceId, resumes: operation }, operation)
  }
  return tracing.around ? tracing.around({ gate: context, conversationId: operation.conversationId }, work) : work()
}

/** If the requester is gone or cannot be looked up, the recheck finds that too, and refuses on the record. */
async function requesterOf(context: Context, { actor }: Operation): Promise<Actor | undefined> {
  const ms = Math.min(context.limits.hookTimeoutMs, MAX_TIMER_MS)
  const raced = await within(ms, undefined, () => currentActor(context, actor).catch(() => undefined))
  return raced.stopped ? undefined : raced.value
}

/** Waits up to `waitMs` for the people that a pending outcome needs, and then goes on with it. */
export async function awaitPeople(visit: Visit, first: Outcome, waitMs: number): Promise<Outcome> {
  const { context, signal } = visit
  const giveUpAt = performance.now() + waitMs
  let outcome = first
  while (outcome.approval && performance.now() < giveUpAt) {
    await context.wakeups.sleep(outcome.operationId, Math.min(POLL_MS, giveUpAt - performance.now()), signal)
    if (signal?.aborted || context.isClosing) break
    const operation = await findOperation(context, outcome.operationId)
    if (!operation) break
    outcome = awaitsPeople(operation) ? outcomeOf(operation) : await resume(visit, operation.id)
  }
  return outcome
}
