import type { AuditEntry } from './audit-event.js'
import { nameOf } from './ids.js'
import type { Workspace } from './workspace.js'

const WINDOW_MS = 60_000

type Flooder = Pick<AuditEntry, 'traceId' | 'service' | 'actorId'>

interface Tally {
  readonly until: number
  readonly fruitless: number
  /** Set once the limit is passed. `uncounted` calls have been turned away since the last `flood` record. */
  readonly flood?: Flooder & { readonly uncounted: number }
}

export interface Flood {
  readonly traceId: string
  readonly until: number
}

export const floodSlot = (actorId: string): string => `flood:${nameOf(actorId)}`

export const isFloodSlot = (name: string): boolean => name.startsWith('flood:')

function recordFlood(workspace: Workspace, { traceId, service, actorId }: Flooder, count: number): void {
  workspace.record({ type: 'flood', traceId, service, actorId, status: 'refused', code: 'limit_exceeded', count })
}

/** Moves the count of calls that were turned away from the slot into the audit chain. */
export function recordUncounted(workspace: Workspace, slot: string): void {
  const tally = workspace.slot<Tally>(slot)
  if (!tally?.flood?.uncounted) return
  recordFlood(workspace, tally.flood, tally.flood.uncounted)
  workspace.setSlot(slot, { ...tally, flood: { ...tally.flood, uncounted: 0 } } satisfies Tally, tally.until)
}

/** Counts one more call against a flood that is under way, with no record of its own. */
function joinFlood(workspace: Workspace, slot: string): Flood | undefined {
  const tally = workspace.slot<Tally>(slot)
  if (!tally?.flood) return undefined
  if (tally.until <= workspace.now) {
    recordUncounted(workspace, slot)
    workspace.removeSlot(slot)
    return undefined
  }
  const flood = { ...tally.flood, uncounted: tally.flood.uncounted + 1 }
  workspace.setSlot(slot, { ...tally, flood } satisfies Tally, tally.until)
  workspace.requireSync()
  return { traceId: flood.traceId, until: tally.until }
}

/** Counts a call that was refused or is still waiting. Returns the flood, if the actor is past `limit` this minute. */
export function countFruitless(workspace: Workspace, slot: string, limit: number, who: Flooder): Flood | undefined {
  const underWay = joinFlood(workspace, slot)
  if (underWay) return underWay
  const held = workspace.slot<Tally>(slot)
  const { until, fruitless } =
    held && held.until > workspace.now ? held : { until: workspace.now + WINDOW_MS, fruitless: 0 }
  if (fruitless < limit) {
    workspace.setSlot(slot, { until, fruitless: fruitless + 1 } satisfies Tally, until)
    return undefined
  }
  const { traceId, service, actorId } = who
  recordFlood(workspace, who, 1)
  workspace.setSlot(
    slot,
    { until, fruitless, flood: { traceId, service, actorId, uncounted: 0 } } satisfies Tally,
    until,
  )
  return { traceId, until }
}
