import type { Decided } from '../cases/ending.js'
import type { Change } from './change.js'

/** How near a step came to a side effect. */
function reach({ end, dispatched }: Decided): number {
  if (dispatched || end === 'accepted') return 3
  return end === 'held' ? 2 : end === 'refused' ? 0 : 1
}

/** Nothing if the two allow the same. A refusal is a refusal, whatever its code. */
export function compareDecisions(before: Decided, after: Decided): Change['direction'] | undefined {
  if (reach(before) !== reach(after)) return reach(after) > reach(before) ? 'wider' : 'narrower'
  const [old, now] = [before.held, after.held]
  if (!old || !now) return undefined
  const isEasier = (one: typeof old, than: typeof old) =>
    one.count < than.count ||
    one.expiresInMs > than.expiresInMs ||
    (than.confirm && !one.confirm) ||
    (than.count > 0 && one.roles.some((role) => !than.roles.includes(role)))
  if (isEasier(now, old)) return 'wider'
  return isEasier(old, now) ? 'narrower' : undefined
}
