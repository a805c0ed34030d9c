import type { Json } from '../../envelope/json.js'
import { breachesOf, UNKNOWN_FIELD } from './breaches.js'
import type { SchemaChange } from './compare.js'
import { withValue } from './places.js'
import { sampleOf, samplesOf } from './samples.js'
import type { View } from './view.js'

const MOST_TRIED = 40

function some(values: Iterable<Json>): Json[] {
  const taken: Json[] = []
  for (const value of values) if (taken.push(value) === MOST_TRIED) break
  return taken
}

/**
 * A whole value that `before` refused and `after` takes, on account of one change.
 * @param known values to start from, such as the arguments of valid cases.
 */
export function witnessOf(change: SchemaChange, before: View, after: View, known: readonly Json[]): Json | undefined {
  const edges = change.before.alternatives().flatMap((view) => {
    const value = sampleOf(view, true)
    return value === undefined ? [] : breachesOf(view, value).map((breach) => breach.value)
  })
  const candidates = [...edges, ...some(samplesOf(change.after)), ...some(samplesOf(change.after, true))].filter(
    (value) => change.after.accepts(value) && !change.before.accepts(value),
  )
  // A `*` is an item or an unnamed field.
  const paths = [0, UNKNOWN_FIELD].map((any) => change.path.map((step) => (step === '*' ? any : step)))
  for (const start of [...known, ...some(samplesOf(after)), ...some(samplesOf(after, true))]) {
    for (const candidate of candidates) {
      for (const path of paths) {
        const value = withValue(start, path, candidate) as Json
        if (after.accepts(value) && !before.accepts(value)) return value
      }
    }
  }
  return undefined
}
