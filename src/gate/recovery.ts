import type { JsonObject } from '../envelope/json.js'
import { copyJson } from '../envelope/parse.js'
import { about } from '../ledger/audit-event.js'
import { finish } from '../ledger/endings.js'
import { isFloodSlot, recordUncounted } from '../ledger/flood.js'
import type { Operation, Result } from '../ledger/operation.js'
import { describeError } from '../tool/errors.js'
import { type Call, omit } from './call.js'
import type { Context } from './context.js'
import { credentialsFor } from './credentials.js'
import { within, withSignal } from './deadline.js'
import { confinedOf, openRun, reachOf } from './execute.js'
import { applyTime, clocksOf, duePages, findOperation, skipForeignChain } from './operations.js'
import { acceptOutput } from './output.js'
import { scrubberOf } from './records.js'
import { unattendedVisit } from './visit.js'

type Sent = Omit<Call, 'key' | 'explicitKey'>

/** The call that an operation dispatched, if this gate has its tool. */
export function sentCall(context: Context, operation: Operation): Sent | undefined {
  const tool = operation.service === context.options.service && context.registry.byName.get(operation.tool)
  if (!tool || !operation.content) return undefined
  const args = copyJson(operation.content.args, { maxBytes: Number.MAX_SAFE_INTEGER, maxDepth: 1_000 }) as JsonObject
  const { resources, content } = operation
  const visit = unattendedVisit(context, operation)
  return { visit, tool, args, sent: content.sent ?? args, decidingArgs: omit(args, content.inert), resources }
}

/** Asks the tool what became of an `unknown` operation, and returns the operation as it then stands. */
export async function reconcile(context: Context, unknown: Operation): Promise<Operation> {
  const call = sentCall(context, unknown)
  if (!call?.tool.definition.reconcile) return unknown
  // Taken before the question, since a request that is still on its way may land just after the answer.
  const { leaseNow: askedAt } = await clocksOf(context)
  const { result, ...detail } = await askTool(call, unknown.id)
  const isTooEarly = result?.state === 'failed' && askedAt < (unknown.dispatch?.deadline ?? 0) + call.tool.settleAfterMs

  return context.ledger.run(unknown.tenantId, { operations: [unknown.id] }, (workspace) => {
    const operation = workspace.operation(unknown.id) ?? unknown
    if (operation.state !== 'unknown' || operation.attempt !== unknown.attempt) return operation
    if (result && !isTooEarly) return finish(workspace, operation, result, { type: 'reconciled', ...detail })
    const reason = isTooEarly
      ? 'No effect was found, but the request may still be on its way.'
      : 'The outcome is still unknown.'
    workspace.record({ type: 'reconciled', ...about(operation), reason, ...detail })
    return operation
  })
}

async function askTool(call: Sent, idempotencyKey: string) {
  const { visit, tool, decidingArgs: args } = call
  let confined: ReturnType<typeof confinedOf>
  try {
    const raced = await within(
      tool.timeoutMs,
      undefined,
      async (scope): Promise<{ result?: Result; fault?: string }> => {
        const credentials = await credentialsFor(call, 'reconcile', scope, idempotencyKey)
        const run = openRun(call, scope)
        try {
          const given = { args, actor: visit.actor, idempotencyKey, credentials, ...reachOf(run) }
          const answer = await tool.definition.reconcile?.(withSignal(scope, given))
          if (answer?.status === 'failed')
            return { result: { state: 'failed', message: 'It did not happen. Nothing was changed.' } }
          if (answer?.status !== 'succeeded') return {}
          const { output, fault } = await acceptOutput(call, answer.output)
          return { result: { state: 'succeeded', output }, fault }
        } finally {
          run.close()
          confined = confinedOf(call, run)
        }
      },
    )
    const { result, fault } = raced.stopped
      ? { result: undefined, fault: '`reconcile` did not answer in time.' }
      : raced.value
    return { result, error: fault && scrubberOf(call)(fault), confined }
  } catch (error) {
    return { result: undefined, error: scrubberOf(call)(describeError(error)), confined }
  }
}

/** Applies every lapsed lease, deadline, request and key, and drops counters whose windows have passed. */
export async function sweep(context: Context): Promise<void> {
  const { ledger } = context
  await applyTime(context, ['claimed', 'dispatched', 'pending', 'released', 'refused', 'failed', 'succeeded'])
  const { now } = await clocksOf(context)
  for (let removed = 1; removed > 0 && !context.isClosing; ) {
    const expired = await ledger.store.expiredSlots({ until: now, limit: 500 })
    const removals = expired.map(({ tenantId, name }) =>
      ledger
        .run(tenantId, { slots: [name] }, (workspace) => {
          if (!workspace.slotExpired(name)) return false
          if (isFloodSlot(name)) recordUncounted(workspace, name)
          workspace.removeSlot(name)
          return true
        })
        .catch(skipForeignChain),
    )
    removed = (await Promise.all(removals)).filter(Boolean).length
  }
}

export async function recover(context: Context): Promise<{ reconciled: number; unknown: number }> {
  await sweep(context)
  const counts = { reconciled: 0, unknown: 0 }
  for await (const rows of duePages(context.ledger.store, 'unknown', Number.MAX_SAFE_INTEGER)) {
    for (const { id } of rows) {
      const found = await findOperation(context, id)
      if (found?.state !== 'unknown' || found.service !== context.options.service) continue
      const { state } = context.isClosing ? found : await reconcile(context, found)
      counts[state === 'unknown' ? 'unknown' : 'reconciled']++
    }
  }
  return counts
}
