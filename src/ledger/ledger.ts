import type { AuditEntry } from './audit-event.js'
import type { Keyring } from './keyring.js'
import type { Operation } from './operation.js'
import { RecentOperations } from './recent-operations.js'
import type { Found, Store, Wanted } from './store.js'
import { Unfetched, Workspace } from './workspace.js'

interface Step {
  readonly wanted: Partial<Wanted>[]
  readonly rule: (workspace: Workspace) => unknown
  readonly resolve: (value: never) => void
  readonly reject: (error: unknown) => void
}

export interface Commit {
  readonly saved: ReadonlyMap<string, Operation>
  readonly entries: readonly AuditEntry[]
}

/** Bounds how long one commit holds a tenant's lock and the event loop. */
const MAX_STEPS_PER_COMMIT = 256

/** Runs rules against the store, one tenant's in order, so that those that arrive together share a commit. */
export class Ledger {
  onCommit: (commit: Commit) => void = () => {}

  readonly #queues = new Map<string, Step[]>()
  readonly #draining = new Set<Promise<void>>()
  readonly #recent = new RecentOperations()
  #starting: string[] = []

  constructor(
    readonly store: Store,
    readonly keyring: Keyring,
    readonly now?: () => number,
  ) {}

  /**
   * Resolves to what `rule` returned, once its changes are committed. The rule may be run more than once, so it
   * touches nothing but the workspace. `wanted` only saves a second read: a rule may read anything.
   */
  run<Value>(tenantId: string, wanted: Partial<Wanted>, rule: (workspace: Workspace) => Value): Promise<Value> {
    return new Promise((resolve, reject) => {
      const step = { wanted: [wanted], rule, resolve, reject }
      const queue = this.#queues.get(tenantId)
      if (queue) return void queue.push(step)
      this.#queues.set(tenantId, [step])
      if (this.#starting.push(tenantId) === 1) setImmediate(() => this.#start())
    })
  }

  async close(): Promise<void> {
    while (this.#queues.size > 0) await Promise.all([nextTurn(), ...this.#draining])
    await this.store.close()
  }

  #start(): void {
    const tenantIds = this.#starting
    this.#starting = []
    for (const tenantId of tenantIds) {
      const draining = this.#commit(tenantId).then(() => {
        this.#draining.delete(draining)
        // Waiting a turn lets the callers that were just answered join the next commit.
        if (!this.#queues.get(tenantId)?.length) this.#queues.delete(tenantId)
        else if (this.#starting.push(tenantId) === 1) setImmediate(() => this.#start())
      })
      this.#draining.add(draining)
    }
  }

  async #commit(tenantId: string): Promise<void> {
    const queue = this.#queues.get(tenantId) ?? []
    let steps = queue.splice(0, MAX_STEPS_PER_COMMIT)
    try {
      while (steps.length > 0) steps = await this.#attempt(tenantId, steps)
    } catch (error) {
      for (const step of steps) step.reject(error)
    }
  }

  /** Commits all the steps or none. Returns those that must be run again. */
  async #attempt(tenantId: string, steps: Step[]): Promise<Step[]> {
    const fetched = { operations: new Set<string>(), tags: new Set<string>(), slots: new Set<string>() }
    for (const step of steps) {
      for (const { operations, tags, slots } of step.wanted) {
        if (operations) for (const id of operations) fetched.operations.add(id)
        if (tags) for (const tag of tags) fetched.tags.add(tag)
        if (slots) for (const name of slots) fetched.slots.add(name)
      }
    }

    let run: { workspace: Workspace; values: unknown[]; thrown: Map<Step, unknown> } | undefined
    const decide = (found: Found) => {
      const workspace = new Workspace(tenantId, this.keyring, fetched, found, this.#recent, this.now)
      const thrown = new Map<Step, unknown>()
      const values = steps.map((step) => {
        try {
          return step.rule(workspace)
        } catch (error) {
          // A step that stopped half-way has spoilt the workspace, so only the first fault can be trusted.
          if (error instanceof Unfetched || thrown.size === 0) thrown.set(step, error)
          return undefined
        }
      })
      run = { workspace, values, thrown }
      return thrown.size === 0 ? workspace.changes() : undefined
    }
    const wanted = { operations: [...fetched.operations], tags: [...fetched.tags], slots: [...fetched.slots] }
    await this.store.transact(tenantId, wanted, decide)
    if (!run) throw new Error('The store did not call `decide`.')

    const { workspace, values, thrown } = run
    if (thrown.size > 0) return steps.filter((step) => !thrown.has(step) || retries(step, thrown.get(step)))
    for (const [index, step] of steps.entries()) step.resolve(values[index] as never)
    this.onCommit(workspace)
    return []
  }
}

function retries(step: Step, thrown: unknown): boolean {
  if (thrown instanceof Unfetched) step.wanted.push(thrown.wanted)
  else step.reject(thrown)
  return thrown instanceof Unfetched
}

const nextTurn = () => new Promise((resolve) => setImmediate(resolve))
