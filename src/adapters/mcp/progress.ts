import { AsyncLocalStorage } from 'node:async_hooks'
import type { Progress, ServerContext } from '@modelcontextprotocol/server'

const listeners = new AsyncLocalStorage<(progress: Progress) => void>()

/** Where a running tool reports progress, if the client whose call it serves asked for that. */
export const progressListener = (): ((progress: Progress) => void) | undefined => listeners.getStore()

/** Runs a call with its progress going to the client. Only the numbers pass: a message would skip the gate's checks. */
export function withProgress<Result>({ mcpReq }: ServerContext, run: () => Result): Result {
  const progressToken = mcpReq._meta?.progressToken
  if (progressToken === undefined) return run()
  let reached = -Infinity
  return listeners.run(({ progress, total }) => {
    // It must increase, and one call can make several requests, each counting from zero.
    if (progress <= reached) return
    reached = progress
    mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress, total } }).catch(() => {})
  }, run)
}
