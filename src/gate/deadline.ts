import { describeError } from '../tool/errors.js'
import type { Refusal } from '../tool/outcome.js'
import type { Visit } from './call.js'
import type { Registered } from './registry.js'

/** Most hooks never look at their signal, so it is made on first use. */
export class Scope {
  #controller: AbortController | undefined
  isOver = false

  get signal(): AbortSignal {
    this.#controller ??= new AbortController()
    return this.#controller.signal
  }

  end(reason: unknown): void {
    this.isOver = true
    this.#controller ??= new AbortController()
    this.#controller.abort(reason)
  }
}

/** Adds `signal` without making it, since most hooks never look. */
export function withSignal<Given extends object>(scope: Scope, given: Given): Given & { readonly signal: AbortSignal } {
  return Object.defineProperty(given, 'signal', { get: () => scope.signal, enumerable: true }) as never
}

export type Raced<Value> =
  | { readonly stopped?: undefined; readonly value: Value }
  | { readonly stopped: 'timeout' | 'abort'; readonly late: Promise<Value> }

/** Stops waiting for `work` at its deadline or on an abort. The work itself can only be asked to stop. */
export function within<Value>(
  ms: number,
  outer: AbortSignal | undefined,
  work: (scope: Scope) => Promise<Value>,
): Promise<Raced<Value>> {
  return new Promise((resolve, reject) => {
    const scope = new Scope()
    const timer = setTimeout(() => stop('timeout', new DOMException('The deadline passed.', 'TimeoutError')), ms)
    const onAbort = () => stop('abort', outer?.reason)
    const late = work(scope)
    late.then(
      (value) => settle(resolve, { value }),
      (error) => settle(reject, error),
    )
    if (outer?.aborted) onAbort()
    else outer?.addEventListener('abort', onAbort)

    function settle<Result>(how: (result: Result) => void, result: Result): void {
      clearTimeout(timer)
      outer?.removeEventListener('abort', onAbort)
      how(result)
    }
    function stop(stopped: 'timeout' | 'abort', reason: unknown): void {
      settle(resolve, { stopped, late })
      scope.end(reason)
    }
  })
}

export const hookTimeoutOf = ({ context }: Visit, tool: Registered): number =>
  Math.min(tool.timeoutMs, context.limits.hookTimeoutMs)

export const ABORTED: Refusal = { code: 'cancelled', message: 'The call was cancelled before it ran.' }

export const policyError = (error: string): Refusal => ({
  code: 'policy_error',
  message: 'The call could not be checked, so it was not run. The fault is not in its arguments.',
  error,
})

/** Runs deciding hooks. One that throws or hangs refuses the call. */
export async function guarded<Value>(
  visit: Visit,
  tool: Registered,
  hooks: (scope: Scope) => Promise<Value | Refusal>,
): Promise<Value | Refusal> {
  if (visit.signal?.aborted) return ABORTED
  const ms = hookTimeoutOf(visit, tool)
  try {
    const raced = await within(ms, visit.signal, hooks)
    if (!raced.stopped) return raced.value
    return raced.stopped === 'abort' ? ABORTED : policyError(`A hook did not answer within ${ms} ms.`)
  } catch (error) {
    return policyError(describeError(error))
  }
}
