import { newId } from '../ledger/ids.js'
import type { Operation } from '../ledger/operation.js'
import type { Answer, Call } from './call.js'

/** What a step in the ledger tells the pipeline to do. */
export type Next =
  | Decided
  | { readonly next: 'vet'; readonly withReview: boolean }
  | { readonly next: 'join' | 'reconcile' | 'recheck'; readonly operation: Operation }
  | { readonly next: 'wait'; readonly behind: string; readonly since?: number }

export type Decided =
  | Answer
  | Dispatched
  | { readonly next: 'decide_again'; readonly because: 'spent' | 'untrusted' | 'lease' | 'reconciled' }

export interface Dispatched {
  readonly next: 'execute'
  readonly call: Call
  readonly facts: unknown
  /** Absent for a plain read. */
  readonly operation?: Operation
  /** On `performance.now()`. */
  readonly at: number
}

/** A joiner outwaits the worker's own timeout, so that it learns what the worker learnt. */
const JOIN_GRACE_MS = 250
const MAX_POLL_MS = 50

/** What one call has waited for so far. The ledger's rules read it, and only the pipeline changes it. */
export class Progress {
  /** Names this call's lease and its place in line. */
  readonly token = newId()
  since: number | undefined
  /** The operation that it has joined or claimed, whose end is this call's end. */
  follows: string | undefined
  hasReconciled = false
  mustReadStanding = false

  readonly #giveUpAt: number
  #line: { readonly name: string; readonly leave: () => void } | undefined
  #pollMs = 2

  constructor(private readonly call: Call) {
    this.#giveUpAt = performance.now() + call.tool.timeoutMs
    this.follows = call.visit.resumes?.id
  }

  hasTimeLeft(graceMs = 0): boolean {
    const { signal, context } = this.call.visit
    return performance.now() < this.#giveUpAt + graceMs && !signal?.aborted && !context.isClosing
  }

  get canJoin(): boolean {
    return this.hasTimeLeft(JOIN_GRACE_MS)
  }

  /** Until the operation changes in this process, or it is time to look at the ledger again. */
  pause(operationId: string): Promise<void> {
    const { context, signal } = this.call.visit
    this.#pollMs = Math.min(this.#pollMs * 1.5, MAX_POLL_MS)
    return context.wakeups.sleep(operationId, this.#pollMs, signal)
  }

  /** Waits behind this process's other calls on the same things. False if it is at the head already. */
  async queueFor(names: readonly string[]): Promise<boolean> {
    if (this.isQueuedFor(names)) return false
    const { context, signal } = this.call.visit
    const name = this.#lineName(names)
    // Holding one line while waiting in another could deadlock.
    this.leaveQueue()
    this.#line = { name, leave: await context.lines.enter(name, this.#giveUpAt - performance.now(), signal) }
    return true
  }

  isQueuedFor(names: readonly string[]): boolean {
    return this.#line?.name === this.#lineName(names)
  }

  leaveQueue(): void {
    this.#line?.leave()
    this.#line = undefined
  }

  #lineName(names: readonly string[]): string {
    return JSON.stringify([this.call.visit.actor.tenantId, names])
  }
}
