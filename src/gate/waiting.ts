/** Lets a call that polls the ledger wake early when this process is the one that makes the change. */
export class Wakeups {
  readonly #sleepers = new Map<string, Set<() => void>>()

  sleep(operationId: string, ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const sleepers = this.#sleepers.get(operationId) ?? new Set()
      const wake = () => {
        clearTimeout(timer)
        signal?.removeEventListener('abort', wake)
        sleepers.delete(wake)
        if (sleepers.size === 0) this.#sleepers.delete(operationId)
        resolve()
      }
      const timer = setTimeout(wake, Math.max(0, ms))
      signal?.addEventListener('abort', wake)
      this.#sleepers.set(operationId, sleepers.add(wake))
    })
  }

  wake(operationIds: Iterable<string> = this.#sleepers.keys()): void {
    if (this.#sleepers.size === 0) return
    for (const id of operationIds) for (const wake of this.#sleepers.get(id) ?? []) wake()
  }
}

/** First come, first served within one process, so that only the head of each line polls the ledger. */
export class Lines {
  readonly #lines = new Map<string, Set<() => void>>()

  /** Resolves at the head of the line, or when time is up or the call is aborted. Returns the way to leave. */
  async enter(name: string, ms: number, signal?: AbortSignal): Promise<() => void> {
    const line = this.#lines.get(name) ?? new Set()
    let proceed = () => {}
    const turn = new Promise<void>((resolve) => {
      proceed = resolve
    })
    this.#lines.set(name, line.add(proceed))
    if (line.size > 1 && !signal?.aborted) {
      const timer = setTimeout(proceed, Math.max(0, ms))
      signal?.addEventListener('abort', proceed)
      await turn
      clearTimeout(timer)
      signal?.removeEventListener('abort', proceed)
    }
    return () => {
      if (!line.delete(proceed)) return
      if (line.size === 0) this.#lines.delete(name)
      line.values().next().value?.()
    }
  }
}
