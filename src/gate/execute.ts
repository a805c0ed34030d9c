import { type ConfinedRun, refusalBehind } from '../confine/confinement.js'
import { shorten } from '../envelope/json.js'
import type { Detail } from '../ledger/endings.js'
import { newId } from '../ledger/ids.js'
import type { Result } from '../ledger/operation.js'
import { describeError, ToolFailure } from '../tool/errors.js'
import type { Call } from './call.js'
import { credentialsFor } from './credentials.js'
import { type Scope, within, withSignal } from './deadline.js'
import { acceptOutput, forModel } from './output.js'
import type { Dispatched } from './progress.js'
import { scrubberOf } from './records.js'

/** What came of one attempt, and what the audit trail alone may know about it. */
export interface Attempted {
  readonly result: Result
  readonly detail: Detail
}

const MAX_FAILURE_LENGTH = 4_000
const MAX_LATE_START_MS = 1_000

const failed = (message: string, detail: Detail = {}): Attempted => ({ result: { state: 'failed', message }, detail })

const NOT_STARTED = 'The tool could not be started. Nothing was changed.'

/** Runs `execute` under its deadline. If that passes first, `late` is what the handler comes to in the end. */
export async function execute(dispatched: Dispatched): Promise<Attempted & { readonly late?: Promise<Attempted> }> {
  const { visit, tool } = dispatched.call
  // A worker that was paused must not start once `reconcile` could have declared the attempt failed.
  const slackMs = Math.min(tool.settleAfterMs / 2, MAX_LATE_START_MS)
  const timeLeft = () => dispatched.at + tool.timeoutMs + slackMs - performance.now()
  let run: ConfinedRun | undefined
  let hasStarted = false

  const raced = await within(Math.max(1, Math.min(tool.timeoutMs, timeLeft())), visit.signal, (scope) =>
    attempt(dispatched, scope, () => {
      if (scope.isOver || visit.signal?.aborted || timeLeft() <= 0) return undefined
      hasStarted = true
      run = openRun(dispatched.call, scope)
      return run
      // Even looking at what a handler threw can throw.
    }).catch((error) => thrown(dispatched.call, run, describeError(error))),
  )
  if (!raced.stopped) return raced.value

  const isTimeout = raced.stopped === 'timeout'
  const detail = { confined: confinedOf(dispatched.call, run) }
  if (!hasStarted)
    return failed(NOT_STARTED, { error: `The call was stopped (${raced.stopped}) before the tool began.` })
  if (tool.definition.effect === 'read')
    return failed(isTimeout ? 'The tool did not answer in time.' : 'The read was cancelled.', detail)
  return { result: { state: 'unknown', code: isTimeout ? 'timeout' : 'interrupted' }, detail, late: raced.late }
}

export function openRun({ tool }: Pick<Call, 'tool'>, scope: Scope): ConfinedRun {
  const { network, files } = tool.definition
  return network || files ? tool.confinement.open(scope.signal) : UNCONFINED
}

const UNCONFINED: ConfinedRun = { refusals: [], mayHaveChanged: false, close() {} }

export const reachOf = ({ fetch, files }: ConfinedRun) => ({ ...(fetch && { fetch }), ...(files && { files }) })

async function attempt(dispatched: Dispatched, scope: Scope, begin: () => ConfinedRun | undefined): Promise<Attempted> {
  const { call, facts, operation } = dispatched
  const { visit, tool, args } = call
  const idempotencyKey = operation?.id ?? `read_${newId()}`
  let run: ConfinedRun | undefined
  let value: unknown
  try {
    const credentials = await credentialsFor(call, 'execute', scope, idempotencyKey)
    run = begin()
    if (!run)
      return failed(NOT_STARTED, { error: 'The call was aborted, or its deadline passed, before the tool began.' })
    const given = { args, actor: visit.actor, facts, idempotencyKey, credentials, ...reachOf(run) }
    value = await tool.definition.execute(withSignal(scope, given))
  } catch (error) {
    run?.close()
    return thrown(call, run, error)
  }
  run.close()
  const { output, fault } = await acceptOutput(call, value)
  return {
    result: { state: 'succeeded', output },
    detail: { error: fault && scrubberOf(call)(fault), confined: confinedOf(call, run) },
  }
}

function thrown(call: Call, run: ConfinedRun | undefined, error: unknown): Attempted {
  const refusal = refusalBehind(error)
  const detail = { error: scrubberOf(call)(describeError(error)), confined: confinedOf(call, run, refusal) }
  const told = (message: string) => failed(shorten(forModel(call, message), MAX_FAILURE_LENGTH), detail)
  if (!run) return failed(NOT_STARTED, detail)
  if (error instanceof ToolFailure) return told(describeError(error) || 'The tool failed. Nothing was changed.')
  const isRead = call.tool.definition.effect === 'read'
  if (refusal && (isRead || !run.mayHaveChanged)) return told(refusal.message)
  return isRead
    ? failed('The tool failed. Nothing was changed.', detail)
    : { result: { state: 'unknown', code: 'tool_error' }, detail }
}

export function confinedOf(
  call: Parameters<typeof scrubberOf>[0],
  run: ConfinedRun | undefined,
  last?: ConfinedRun['refusals'][number],
): Detail['confined'] {
  const refusals = run?.refusals ?? []
  const all = last && !refusals.some(({ message }) => message === last.message) ? [...refusals, last] : refusals
  return all.length > 0 ? all.map(({ cause, message }) => ({ cause, message: scrubberOf(call)(message) })) : undefined
}
