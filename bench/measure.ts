/** One side of a comparison. `step` does one unit of work, and throws if it did not come out as it should. */
export interface Subject {
  readonly step: () => unknown
  readonly concurrency?: number
  readonly close?: () => unknown
}

export interface Figures {
  /** Steps a second: the median of the rounds. */
  readonly rate: number
  /** Of single steps, in milliseconds, over all rounds. */
  readonly median: number
  readonly p99: number
}

const ROUNDS = 7
const ROUND_MS = 500

export const quantile = (values: readonly number[], share: number): number =>
  values.toSorted((one, other) => one - other)[Math.floor(share * (values.length - 1))] ?? Number.NaN

async function round({ step, concurrency = 1 }: Subject, latencies: number[]): Promise<number> {
  const start = performance.now()
  let steps = 0
  async function worker() {
    for (let before = performance.now(); before - start < ROUND_MS; steps++) {
      await step()
      const after = performance.now()
      latencies.push(after - before)
      before = after
    }
  }
  await Promise.all(Array.from({ length: concurrency }, worker))
  return steps / ((performance.now() - start) / 1000)
}

/** Runs the subjects in alternating rounds, so that a change in the machine's mood falls on all of them alike. */
export async function compare<Name extends string>(subjects: Record<Name, Subject>): Promise<Record<Name, Figures>> {
  const sides = Object.entries<Subject>(subjects).map(([name, subject]) => {
    return { name, subject, rates: [] as number[], latencies: [] as number[] }
  })
  for (let warmUp = 0; warmUp < 3; warmUp++) for (const { subject } of sides) await round(subject, [])
  for (let index = 0; index < ROUNDS; index++) {
    for (const { subject, rates, latencies } of sides) rates.push(await round(subject, latencies))
  }
  for (const { subject } of sides) await subject.close?.()
  const figures = sides.map(({ name, rates, latencies }) => [
    name,
    { rate: quantile(rates, 0.5), median: quantile(latencies, 0.5), p99: quantile(latencies, 0.99) },
  ])
  return Object.fromEntries(figures)
}

interface Target {
  /** A rate should be higher than the baseline's, and a latency not much above it. */
  readonly of: 'rate' | 'latency'
  readonly reach?: number
  readonly aim?: number
}

const show = ({ rate, median, p99 }: Figures) =>
  `${Math.round(rate).toLocaleString('en')}/s, median ${median.toFixed(2)} ms, p99 ${p99.toFixed(2)} ms`

export function report(work: string, ours: Figures, baseline: Figures, { of, reach, aim }: Target): void {
  const ratio = of === 'rate' ? ours.rate / baseline.rate : ours.median / baseline.median
  const meets = (goal: number) => (of === 'rate' ? ratio >= goal : ratio <= goal)
  const verdict = (name: string, goal?: number) => (goal ? `, ${name} ${goal}× ${meets(goal) ? 'met' : 'MISSED'}` : '')
  console.log(`${work}: ${ratio.toFixed(2)}× the baseline's ${of}${verdict('reach', reach)}${verdict('aim', aim)}`)
  console.log(`  Callseal  ${show(ours)}\n  baseline  ${show(baseline)}`)
}
