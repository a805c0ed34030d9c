import type { Operation } from './operation.js'
import type { StoredOperation } from './store.js'

/** Bounds the memory that operations which are never read again can hold. */
const MAX_LENGTH = 2 ** 23

/**
 * Turns operations into text and back. A worker reads its own operation again within moments, so that one is not
 * parsed. The store's text is always compared, which keeps this from ever hiding another process's change.
 */
export class RecentOperations {
  readonly #written = new Map<string, { body: string; operation: Operation }>()
  #length = 0

  write(operation: Operation): string {
    const body = JSON.stringify(operation)
    this.#forget(operation.id)
    if (this.#length > MAX_LENGTH) for (const id of this.#written.keys()) this.#forget(id)
    if (operation.deliveredAt === undefined) {
      this.#written.set(operation.id, { body, operation })
      this.#length += body.length
    }
    return body
  }

  read({ id, body }: StoredOperation): Operation {
    const written = this.#written.get(id)
    return written?.body === body ? written.operation : JSON.parse(body)
  }

  #forget(id: string): void {
    this.#length -= this.#written.get(id)?.body.length ?? 0
    this.#written.delete(id)
  }
}
