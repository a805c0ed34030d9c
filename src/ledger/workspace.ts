import { CallsealError } from '../tool/errors.js'
import { age } from './aging.js'
import type { AuditEntry } from './audit-event.js'
import type { Keyring } from './keyring.js'
import { dueAt, type Operation } from './operation.js'
import type { RecentOperations } from './recent-operations.js'
import type { AuditRow, ChainHead, Changes, Found, SlotRow, TagRow, Wanted } from './store.js'
import { tagsOf } from './tags.js'

/** Thrown by a read that the transaction did not fetch. The ledger fetches it and runs the steps again. */
export class Unfetched {
  constructor(readonly wanted: Partial<Wanted>) {}
}

export type Fetched = { readonly [Kind in keyof Wanted]: ReadonlySet<string> }

interface Slot {
  readonly value: unknown
  readonly expiresAt: number | null
}

/** One tenant's rows inside one transaction. Rules read and change it synchronously; each sees the one before. */
export class Workspace {
  /** The time for expiries, windows and records. */
  readonly now: number
  /** The time for leases and deadlines: the database's wherever machines share one, so that none frees them early. */
  readonly leaseNow: number
  /** `performance.now()` no later than `leaseNow`, however long the process or its connection has stalled since. */
  readonly readAt: number
  readonly entries: AuditEntry[] = []
  readonly saved = new Map<string, Operation>()

  #head: ChainHead
  readonly #audit: AuditRow[] = []
  readonly #operations = new Map<string, { operation: Operation; tags: string[]; storedTags: string[] }>()
  readonly #tagged = new Map<string, Set<string>>()
  readonly #slots = new Map<string, Slot | undefined>()
  readonly #changedSlots = new Set<string>()

  constructor(
    readonly tenantId: string,
    readonly keyring: Keyring,
    private readonly fetched: Fetched,
    found: Found,
    private readonly recent: RecentOperations,
    now: (() => number) | undefined,
  ) {
    this.readAt = found.askedAt ?? performance.now()
    this.now = Math.floor(now?.() ?? found.clock ?? Date.now())
    this.leaseNow = found.clock ?? this.now
    this.#head = found.head ?? { seq: 0, hash: '', keyId: keyring.keyId }
    for (const row of found.operations) {
      if (this.#operations.has(row.id)) continue
      const operation = recent.read(row)
      const tags = tagsOf(operation)
      this.#index(operation, tags, tags)
    }
    for (const { name, body, expiresAt } of found.slots) this.#slots.set(name, { value: JSON.parse(body), expiresAt })
  }

  get head(): ChainHead {
    return this.#head
  }

  /** The operation as it stands now: whatever time has done to it is applied first. */
  operation(id: string): Operation | undefined {
    const stored = this.operationAsStored(id)
    return stored && age(this, stored)
  }

  /** Only for an attempt's own worker, whose word on it is better than the clock's. */
  operationAsStored(id: string): Operation | undefined {
    const held = this.#operations.get(id)
    if (!held && !this.fetched.operations.has(id)) throw new Unfetched({ operations: [id] })
    return held?.operation
  }

  tagged(tag: string): Operation[] {
    if (!this.fetched.tags.has(tag)) throw new Unfetched({ tags: [tag] })
    const ids = this.#tagged.get(tag)
    if (!ids) return []
    return [...ids].flatMap((id) => {
      const operation = this.operation(id)
      return operation && ids.has(id) ? [operation] : []
    })
  }

  save(operation: Operation): Operation {
    const held = this.#operations.get(operation.id)
    for (const tag of held?.tags ?? []) this.#tagged.get(tag)?.delete(operation.id)
    this.#index(operation, tagsOf(operation), held?.storedTags ?? [])
    this.saved.set(operation.id, operation)
    return operation
  }

  /** A slot may still be read after its expiry, which only says when it can be swept away. */
  slot<Value>(name: string): Value | undefined {
    return this.#slot(name)?.value as Value | undefined
  }

  slotExpired(name: string): boolean {
    return (this.#slot(name)?.expiresAt ?? Number.POSITIVE_INFINITY) <= this.now
  }

  setSlot(name: string, value: unknown, expiresAt: number | null): void {
    this.#slots.set(name, { value, expiresAt })
    this.#changedSlots.add(name)
  }

  removeSlot(name: string): void {
    this.#slots.set(name, undefined)
    this.#changedSlots.add(name)
  }

  /** Throws if this gate lacks the secret that it needs to append to the tenant's chain. */
  checkSecret(): void {
    if (!this.keyring.sealOf(this.#head.keyId)) throw secretMismatch(this.tenantId, this.#head.keyId)
  }

  /** Appends to the tenant's audit chain. */
  record(entry: AuditEntry): void {
    this.checkSecret()
    const { keyId, seal } = this.keyring
    const [seq, at] = [this.#head.seq + 1, this.now]
    const link = { seq, at, tenantId: this.tenantId, keyId: keyId || undefined, previous: this.#head.hash }
    // Joined as text, since merging objects of so many shapes costs more than hashing them.
    const body = `${JSON.stringify(entry).slice(0, -1)},${JSON.stringify(link).slice(1)}`
    const hash = seal(body)
    const { traceId, actorId = null, tool = null, status = null, code = null } = entry
    this.#audit.push({ seq, at, traceId, actorId, tool, status, code, body, hash })
    this.entries.push(entry)
    this.#head = { seq, hash, keyId }
  }

  changes(): Changes | undefined {
    const recorded = this.#audit.length > 0
    if (!recorded && this.saved.size === 0 && this.#changedSlots.size === 0) return undefined
    const addedTags: TagRow[] = []
    const removedTags: TagRow[] = []
    const operations = [...this.saved.values()].map((operation) => {
      const { id, tenantId, state } = operation
      const { tags = [], storedTags = [] } = this.#operations.get(id) ?? {}
      for (const tag of tags) if (!storedTags.includes(tag)) addedTags.push({ tag, operationId: id })
      for (const tag of storedTags) if (!tags.includes(tag)) removedTags.push({ tag, operationId: id })
      return { id, tenantId, state, dueAt: dueAt(operation), body: this.recent.write(operation) }
    })
    const slots: SlotRow[] = []
    const removedSlots: string[] = []
    for (const name of this.#changedSlots) {
      const slot = this.#slots.get(name)
      if (slot) slots.push({ name, expiresAt: slot.expiresAt, body: JSON.stringify(slot.value) })
      else removedSlots.push(name)
    }
    const head = recorded ? this.#head : undefined
    const durable = recorded || this.#mustSync
    return { durable, head, audit: this.#audit, operations, addedTags, removedTags, slots, removedSlots }
  }

  #mustSync = false

  /** Whatever appends a record is synced to disk. This asks the same for a change that appends none. */
  requireSync(): void {
    this.#mustSync = true
  }

  #slot(name: string): Slot | undefined {
    if (!this.#slots.has(name) && !this.fetched.slots.has(name)) throw new Unfetched({ slots: [name] })
    return this.#slots.get(name)
  }

  #index(operation: Operation, tags: string[], storedTags: string[]): void {
    this.#operations.set(operation.id, { operation, tags, storedTags })
    for (const tag of tags) this.#tagged.set(tag, (this.#tagged.get(tag) ?? new Set<string>()).add(operation.id))
  }
}

const secretMismatch = (tenantId: string, keyId: string) =>
  new CallsealError(
    'invalid_option',
    `The audit chain of tenant ${JSON.stringify(tenantId)} ${
      keyId
        ? 'is sealed with a secret that this gate does not have. Set `secret`, or list the old one in `previousSecrets`.'
        : 'was written with no secret. To start using one, add `previousSecrets: [null]`.'
    }`,
  )
