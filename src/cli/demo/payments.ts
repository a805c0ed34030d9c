export interface Refund {
  readonly refund_id: string
  readonly charge: string
  readonly amount_minor: number
  readonly status: 'refunded'
  readonly note?: string
  readonly idempotencyKey: string
}

/**
 * A payment provider with books of its own. It pays out whenever it is asked, even twice for one key, so its books
 * show every dispatch that the gate made.
 */
export class Payments {
  readonly #books: Refund[] = []
  #losesReply = false

  get refunds(): readonly Refund[] {
    return this.#books
  }

  /** The next refund is paid, and its reply never arrives. */
  loseNextReply(): void {
    this.#losesReply = true
  }

  async refund(request: Omit<Refund, 'refund_id' | 'status'>): Promise<Refund> {
    const refund: Refund = { ...request, refund_id: `re_${this.#books.length + 1}`, status: 'refunded' }
    this.#books.push(refund)
    if (!this.#losesReply) return refund
    this.#losesReply = false
    throw new Error('socket hang up')
  }

  async find(idempotencyKey: string): Promise<Refund | undefined> {
    return this.#books.find((refund) => refund.idempotencyKey === idempotencyKey)
  }

  refundedOn(charge: string): number {
    return this.#books.reduce((sum, refund) => sum + (refund.charge === charge ? refund.amount_minor : 0), 0)
  }
}
