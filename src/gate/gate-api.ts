import type { Checkpoint, Verification } from '../ledger/audit-chain.js'
import type { AuditEvent } from '../ledger/audit-event.js'
import type { AuditFilter, TallyRow } from '../ledger/store.js'
import type { Actor } from '../tool/actor.js'
import type { Tool } from '../tool/define-tool.js'
import type { Outcome } from '../tool/outcome.js'
import type { Caller, CallerOptions } from './caller-api.js'
import type { OperationView } from './operation-view.js'

export interface Settlement {
  /** A person of the operation's tenant. Deciding who may settle is the application's job. */
  readonly by: Actor
  readonly status: 'succeeded' | 'failed'
  /** Checked against the tool's output schema. Left out, a success is reported as `output_withheld`. */
  readonly output?: unknown
  readonly reason: string
  /** The attempt that the person looked into. If the call has been sent again since, settling throws `sent_again`. */
  readonly attempt?: number
}

export interface OperationQuery {
  readonly tenantId: string
  /** `pending` includes those that are approved and wait for their requester to come back. */
  readonly status: 'pending' | 'unknown'
  /** The last `operationId` of the page before. */
  readonly after?: string
  /** Default 100, at most 1,000. */
  readonly limit?: number
}

export interface AuditQuery extends AuditFilter {
  /** Default 1,000, which is also the most. */
  readonly limit?: number
  readonly newestFirst?: boolean
}

export interface Gate<Tools extends readonly Tool[] = readonly Tool[]> {
  readonly service: string
  readonly tools: Tools
  /** Make one for each request, from trusted context only. */
  caller(options: CallerOptions): Caller<Tools>

  /** Records a person's yes to exactly what `digest` names. It runs nothing. Throws, and audits, when it refuses. */
  approve(operationId: string, answer: { readonly approver: Actor; readonly digest: string }): Promise<OperationView>
  /** Throws, and audits, when it refuses. The requester may reject their own request. */
  reject(operationId: string, answer: { readonly approver: Actor; readonly reason?: string }): Promise<OperationView>
  /** Runs an approved operation with no caller present. It needs `resolveActor`. */
  resume(operationId: string): Promise<Outcome>
  /** A person ends an `unknown` operation. */
  settle(operationId: string, settlement: Settlement): Promise<OperationView>
  /** Asks the tool's `reconcile` about one `unknown` operation now. */
  reconcile(operationId: string): Promise<OperationView>
  /** Applies lapsed deadlines, expiries and keys in all tenants, and reconciles what it can. Run it at start. */
  recover(): Promise<{ readonly reconciled: number; readonly unknown: number }>
  /** Calls `listener` when this gate has committed a change to an operation. Returns the way to stop. */
  subscribe(listener: (operation: OperationView) => unknown): () => void

  readonly operations: {
    /** Oldest first. */
    list(query: OperationQuery): Promise<OperationView[]>
    /** Of any tenant: check `tenantId` before you show it. */
    get(operationId: string): Promise<OperationView | undefined>
  }

  readonly audit: {
    /** One page, oldest first. Pass the last event's `seq` as `after` for the next. */
    list(query: AuditQuery): Promise<AuditEvent[]>
    /** Every matching event, in constant memory. */
    export(query: AuditFilter): AsyncIterable<AuditEvent>
    /** Outcomes counted by period, status and code. */
    tally(query: { tenantId: string; from: number; to: number; periodMs: number }): Promise<TallyRow[]>
    checkpoint(query: { readonly tenantId: string }): Promise<Checkpoint>
    verify(query: { readonly tenantId: string; readonly checkpoint?: Checkpoint }): Promise<Verification>
  }

  /** Waits for calls under way, then closes the store. */
  close(): Promise<void>
}
