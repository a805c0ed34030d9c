import type { Store } from 'callseal'
import type { Changes } from '../src/ledger/store.js'

/** What can be taken away, from outside Callseal, and the checker's rules that must then be broken. */
export const PROTECTIONS = {
  /** The store forgets keys. */
  keys: ['duplicate effect'],
  /** The tool lets every amount through. */
  approvals: ['unapproved effect'],
  /** The store forgets who holds a resource. */
  resources: ['overdrawn balance'],
  /** The store forgets what was spent. */
  budgets: ['overdrawn budget'],
  /** The tool reports a broken connection as a failure. */
  unknowns: ['false "nothing ran"'],
  /** The tool reports a declined payment as made. */
  results: ['false "succeeded"'],
  /** The store loses some records. */
  audit: ['unaudited effect', 'broken chain'],
  /** `reconcile` never knows. */
  recovery: ['stuck'],
} as const

export type Protection = keyof typeof PROTECTIONS

export function weakened(store: Store, without: readonly Protection[]): Store {
  const forgets = (name: string) =>
    (without.includes('keys') && /^(call|key|unseen):/.test(name)) ||
    (without.includes('resources') && name.startsWith('holds:')) ||
    (without.includes('budgets') && name.startsWith('budget:'))
  const weaken = (changes: Changes): Changes => ({
    ...changes,
    addedTags: changes.addedTags.filter(({ tag }) => !forgets(tag)),
    slots: changes.slots.filter(({ name }) => !forgets(name)),
    audit: changes.audit.filter(({ seq }) => !without.includes('audit') || seq % 5 > 0),
  })
  if (without.length === 0) return store
  return {
    ...store,
    transact: (tenantId, wanted, decide) =>
      store.transact(tenantId, wanted, (found) => {
        const changes = decide(found)
        return changes && weaken(changes)
      }),
  }
}
