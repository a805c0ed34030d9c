import { DAY, HOUR } from './fixture.js'

/**
 * The rules for repeats and approvals, for one actor in one conversation, with no store and no concurrency.
 * It shares no code with the gate. Each method returns what the gate should answer.
 */
export class ReferenceModel {
  operations = []
  effects = 0
  #writes = 0
  #lastWriteOn = new Map()

  constructor(private readonly now: () => number) {}

  /** `end` is what the tool will do if it is run. */
  call(order, amount, end) {
    const same = this.operations.findLast(
      (each) => each.order === order && each.amount === amount && this.#holdsKey(each),
    )
    if (same?.state === 'rejected') return 'approval_rejected'
    if (same?.state === 'unknown') return 'unknown'
    if (same?.state === 'succeeded' && same.write === this.#lastWriteOn.get(order)) {
      same.deliveredAt ??= this.now()
      return 'replayed'
    }

    const operation = same?.state === 'pending' ? same : this.#propose(order, amount, same)
    if (operation.needs.size > 0) return operation.needs.has('requester') ? 'possible_duplicate' : 'approval_required'
    if (this.operations.some((each) => each.order === order && each.state === 'unknown')) return 'resource_busy'
    return this.#run(operation, end)
  }

  approve(operation, person) {
    return this.#isPending(operation) && operation.needs.delete(person)
  }

  /** `state` is `rejected` or `cancelled`. */
  withdraw(operation, state) {
    if (!this.#isPending(operation)) return false
    Object.assign(operation, { state, endedAt: this.now() })
    return true
  }

  /** The person who settles has looked at the bank, and tells the truth. */
  settle(operation) {
    if (operation.state !== 'unknown') return false
    this.#end(operation, operation.hadEffect ? 'succeeded' : 'failed')
    return true
  }

  #isPending = ({ state, expiresAt }) => state === 'pending' && this.now() < expiresAt

  #holdsKey(operation) {
    const { state, endedAt, deliveredAt } = operation
    if (state === 'succeeded') return this.now() < (deliveredAt === undefined ? endedAt + 30 * DAY : deliveredAt + HOUR)
    if (state === 'failed' || state === 'rejected') return this.now() < endedAt + HOUR
    return state === 'unknown' || this.#isPending(operation)
  }

  #propose(order, amount, same) {
    const unseen = this.operations.filter(
      (each) =>
        each.order === order && each.state === 'succeeded' && each.deliveredAt === undefined && !each.acknowledged,
    )
    // A retry of a failed duplicate is a duplicate for the same reason.
    const operation = same?.state === 'failed' ? same : { order, amount, repeatsSuccess: Boolean(same), warnedOf: [] }
    if (!operation.repeatsSuccess && operation.warnedOf.length === 0) operation.warnedOf = unseen
    operation.needs = new Set(amount > 5_000 ? ['manager'] : [])
    if (operation.repeatsSuccess || operation.warnedOf.length > 0) operation.needs.add('requester')
    if (operation.needs.size > 0) this.#enter(operation, { state: 'pending', expiresAt: this.now() + DAY })
    return operation
  }

  #enter(operation, fields) {
    if (!this.operations.includes(operation)) this.operations.push(operation)
    Object.assign(operation, fields)
  }

  #run(operation, end) {
    const hadEffect = ['succeeds', 'loses its reply', 'crashes after the effect'].includes(end)
    if (hadEffect) this.effects++
    for (const earlier of operation.warnedOf) earlier.acknowledged = true
    this.#enter(operation, { hadEffect })
    this.#end(operation, { succeeds: 'succeeded', fails: 'failed' }[end] ?? 'unknown')
    if (operation.state === 'succeeded') operation.deliveredAt = this.now()
    return operation.state
  }

  #end(operation, state) {
    Object.assign(operation, { state, endedAt: this.now() })
    if (state !== 'succeeded') return
    operation.write = ++this.#writes
    this.#lastWriteOn.set(operation.order, operation.write)
  }
}
