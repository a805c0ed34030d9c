import { nameOf } from './ids.js'
import type { Operation } from './operation.js'
import { holdTag } from './tags.js'
import type { Workspace } from './workspace.js'

/** A waiter renews its turn each time it looks, so one that died delays the others no longer than this. */
const TURN_MS = 1_000

export interface Waiter {
  readonly token: string
  /** When it first had to wait. */
  readonly since?: number
}

interface Turn {
  readonly token: string
  readonly since: number
  readonly until: number
}

export const turnSlot = (resource: string): string => `turn:${nameOf(resource)}`

/** The operation that holds one of the resources, an unknown one before any other. */
export function holderOf(workspace: Workspace, resources: readonly string[]): Operation | undefined {
  const holders = resources.flatMap((resource) => workspace.tagged(holdTag(resource)))
  return holders.find(({ state }) => state === 'unknown') ?? holders[0]
}

function isAhead(workspace: Workspace, turn: Turn | undefined, { token, since }: Waiter): boolean {
  if (!turn || turn.token === token || turn.until <= workspace.leaseNow) return false
  return since === undefined || turn.since < since || (turn.since === since && turn.token < token)
}

/** Has someone waited longer for one of the resources? Without turns, a busy process would starve the others. */
export const mustGiveWay = (workspace: Workspace, resources: readonly string[], waiter: Waiter): boolean =>
  resources.some((resource) => isAhead(workspace, workspace.slot<Turn>(turnSlot(resource)), waiter))

/** Takes the next turn on each resource where nobody has waited longer. Returns the waiter's `since`. */
export function waitInLine(workspace: Workspace, resources: readonly string[], waiter: Waiter): number {
  const { token, since = workspace.leaseNow } = waiter
  for (const slot of resources.map(turnSlot)) {
    if (isAhead(workspace, workspace.slot<Turn>(slot), waiter)) continue
    workspace.setSlot(
      slot,
      { token, since, until: workspace.leaseNow + TURN_MS } satisfies Turn,
      workspace.now + TURN_MS,
    )
  }
  return since
}

export function leaveLine(workspace: Workspace, resources: readonly string[], { token }: Waiter): void {
  for (const slot of resources.map(turnSlot)) {
    if (workspace.slot<Turn>(slot)?.token === token) workspace.removeSlot(slot)
  }
}
