import { isJsonArray, isJsonObject, type Json, type JsonObject, type Path } from '../../envelope/json.js'
import type { Shape } from '../../envelope/shape.js'
import type { View } from './view.js'

/** Shared definitions can multiply paths without bound. */
const MAX_PLACES = 5_000

export interface Place {
  /** `*` stands for any item of an array, or any unnamed field. */
  readonly path: Path
  /** The nearest field name on the path. */
  readonly name: string
  readonly view: View
}

/** Every alternative of every place that a schema declares. A recursive definition is followed until it repeats. */
export function placesIn(root: View): Place[] {
  const places: Place[] = []
  function visit(whole: View, path: Path, name: string, above: readonly Shape[]): void {
    for (const view of whole.alternatives()) {
      const containers = view.shapes.filter((shape) => shape.properties || shape.items || shape.additionalProperties)
      if (view.kinds.length === 0 || containers.some((shape) => above.includes(shape))) continue
      if (places.push({ path, name, view }) > MAX_PLACES) return
      const trail = [...above, ...containers]
      const inner = [
        ...(view.kinds.includes('array') ? [view.item()] : []),
        ...(view.kinds.includes('object') && !view.otherFields.isUntyped ? [view.otherFields] : []),
      ]
      for (const field of view.names) visit(view.field(field), [...path, field], field, trail)
      for (const each of inner) if (each.given.length > 0) visit(each, [...path, '*'], name, trail)
    }
  }
  visit(root, [], '', [])
  return places
}

/** Every place in one value, with what the schema says of it. Of an array, only the first item of each shape. */
export function* placesOf(
  whole: View,
  value: Json,
  path: Path = [],
): Generator<{ path: Path; view: View; value: Json }> {
  const view = whole.for(value)
  yield { path, view, value }
  if (isJsonArray(value)) {
    for (const [index, item] of value.slice(0, view.tupleLength + 1).entries()) {
      yield* placesOf(view.item(index), item, [...path, index])
    }
  } else if (isJsonObject(value)) {
    for (const [name, field] of Object.entries(value)) yield* placesOf(view.field(name), field, [...path, name])
  }
}

/** A copy with one place changed, or removed if `value` is undefined. */
export function withValue(root: Json | undefined, [step, ...rest]: Path, value: Json | undefined): Json | undefined {
  if (step === undefined) return value
  if (typeof step === 'number') {
    const items = isJsonArray(root) ? [...root] : []
    items[step] = withValue(items[step], rest, value) ?? null
    return Array.from(items, (item) => item ?? null)
  }
  const fields: JsonObject = isJsonObject(root) ? root : {}
  const inner = withValue(Object.hasOwn(fields, step) ? fields[step] : undefined, rest, value)
  const { [step]: _, ...others } = fields
  return inner === undefined ? others : { ...fields, [step]: inner }
}

/** As people write it: `refund_order.items.*.sku`. */
export const dotted = (start: string, path: Path): string => [start, ...path].join('.')
