const WIDTH = 30
const REDRAW_MS = 100

/** A bar on standard error. In a log, where a line cannot be redrawn, it prints one line for each tenth. */
export function progressBar(unit: string): { update(done: number, total: number): void; end(): void } {
  const { stderr } = process
  let shown: number | undefined

  return {
    update(done, total) {
      const share = total > 0 ? Math.min(done / total, 1) : 1
      const step = stderr.isTTY && share < 1 ? Math.floor(performance.now() / REDRAW_MS) : Math.floor(share * 10)
      if (step === shown) return
      shown = step
      const bar = '#'.repeat(Math.floor(share * WIDTH)).padEnd(WIDTH, '-')
      const line = `[${bar}] ${Math.floor(share * 100)}%  ${done.toLocaleString('en')} of ${total.toLocaleString('en')} ${unit}`
      stderr.write(stderr.isTTY ? `\r${line}` : `${line}\n`)
    },
    end() {
      if (stderr.isTTY && shown !== undefined) stderr.write('\n')
    },
  }
}
