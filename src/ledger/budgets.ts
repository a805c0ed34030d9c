import type { Budget } from '../tool/definition.js'
import { nameOf } from './ids.js'
import type { Charge } from './operation.js'
import { conversationName, type Speaker } from './tags.js'
import type { Workspace } from './workspace.js'

type Share = readonly [at: number, amount: number]

interface Spending {
  /** The longest window that any gate has used for it, so that a shorter one forgets nothing early. */
  readonly windowMs: number
  /** Oldest first. */
  readonly shares: readonly Share[]
}

// A busy budget stays one small row: past MAX_SHARES, shares within one cell of the window are merged under the
// latest of their times. That can free a share late, by at most a hundredth of the window, and never early.
const MAX_SHARES = 128
const CELLS = 100

export function budgetSlot({ name, per }: Pick<Budget, 'name' | 'per'>, speaker: Speaker): string {
  const subject = per === 'tenant' ? '' : per === 'actor' ? speaker.actor.id : conversationName(speaker)
  return `budget:${nameOf(name, per, subject)}`
}

const sharesIn = (workspace: Workspace, slot: string, windowMs: number): Share[] =>
  workspace.slot<Spending>(slot)?.shares.filter(([at]) => at > workspace.now - windowMs) ?? []

const sum = (shares: readonly Share[]) => shares.reduce((total, [, amount]) => total + amount, 0)

export const spentIn = (workspace: Workspace, slot: string, windowMs: number): number =>
  sum(sharesIn(workspace, slot, windowMs))

/** When the charge will fit under `limit`: undefined if it fits now, infinity if it never will. */
export function fitsAt(workspace: Workspace, { slot, windowMs, amount }: Charge, limit: number): number | undefined {
  const shares = sharesIn(workspace, slot, windowMs)
  let excess = sum(shares) + amount - limit
  if (excess <= 0) return undefined
  for (const [at, share] of shares) {
    excess -= share
    if (excess <= 0) return at + windowMs
  }
  return Number.POSITIVE_INFINITY
}

export function charge(workspace: Workspace, charges: readonly Charge[]): void {
  for (const { slot, amount, ...asked } of charges) {
    const windowMs = Math.max(asked.windowMs, workspace.slot<Spending>(slot)?.windowMs ?? 0)
    const shares = sharesIn(workspace, slot, windowMs)
    const at = Math.max(workspace.now, shares.at(-1)?.[0] ?? 0)
    shares.push([at, amount])
    const kept = shares.length > MAX_SHARES ? merged(shares, windowMs / CELLS) : shares
    workspace.setSlot(slot, { windowMs, shares: kept } satisfies Spending, at + windowMs)
  }
}

/** Returns the share that was charged at `chargedAt`, unless it has left the window anyway. */
export function giveBack(workspace: Workspace, charges: readonly Charge[], chargedAt: number): void {
  for (const { slot, amount } of charges) {
    const spending = workspace.slot<Spending>(slot)
    if (!spending || chargedAt <= workspace.now - spending.windowMs) continue
    const { windowMs, shares } = spending
    // Shares of one moment cannot be told apart, and merging only moves one later. So it comes out of the entries
    // from its own time on, oldest first, which frees nothing early.
    let owed = amount
    const rest = shares.map(([at, share]): Share => {
      const returned = at >= chargedAt ? Math.min(share, owed) : 0
      owed -= returned
      return [at, share - returned]
    })
    const expiresAt = (shares.at(-1)?.[0] ?? 0) + windowMs
    workspace.setSlot(slot, { windowMs, shares: rest.filter(([, share]) => share > 0) } satisfies Spending, expiresAt)
  }
}

function merged(shares: readonly Share[], cellMs: number): Share[] {
  const cells = new Map<number, Share>()
  for (const [at, amount] of shares) {
    const cell = Math.floor(at / cellMs)
    cells.set(cell, [at, amount + (cells.get(cell)?.[1] ?? 0)])
  }
  return [...cells.values()]
}
