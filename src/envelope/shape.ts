import type { Json, JsonObject } from './json.js'
import type { Matcher } from './schema.js'

/** Keywords that hold one number. */
export const BOUNDS = [
  'minimum',
  'exclusiveMinimum',
  'maximum',
  'exclusiveMaximum',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
  'minProperties',
  'maxProperties',
] as const

export type Bounds = { [Keyword in (typeof BOUNDS)[number]]?: number }

/** What the shapes of one schema share. */
export interface SchemaDocument {
  readonly patterns: Map<string, Matcher>
  /** False where a schema library checks its own formats, whose names it uses more loosely than JSON Schema. */
  readonly checksFormats: boolean
}

/** One subschema, checked, with its references resolved and its dialect's spellings made uniform. */
export class Shape {
  types?: readonly string[]
  /** From `enum` or `const`. */
  values?: readonly Json[]
  bounds: Bounds = {}
  multipleOf?: number
  pattern?: string
  format?: string
  uniqueItems = false

  properties?: Map<string, Shape>
  required: readonly string[] = []
  patternProperties: readonly { source: string; matcher: Matcher; shape: Shape }[] = []
  additionalProperties?: Shape
  unevaluatedProperties?: Shape
  propertyNames?: Shape
  dependentRequired: readonly (readonly [string, readonly string[]])[] = []
  dependentSchemas: readonly (readonly [string, Shape])[] = []

  prefixItems: readonly Shape[] = []
  items?: Shape
  unevaluatedItems?: Shape
  contains?: { shape: Shape; min: number; max: number }

  refs: readonly Shape[] = []
  allOf: readonly Shape[] = []
  unions: readonly { keyword: 'anyOf' | 'oneOf'; branches: readonly Shape[] }[] = []
  not?: Shape
  condition?: { test: Shape; met?: Shape; unmet?: Shape }

  /** Every subschema that may describe the same value as this one, and so may declare its fields. */
  companions: readonly Shape[] = []
  /** The compiled validator, made on first use. */
  validator?: (value: Json) => boolean

  constructor(
    readonly source: JsonObject | boolean,
    readonly location: string,
    readonly document: SchemaDocument,
  ) {}
}

/** The shape and its companions at any remove, whatever the value. */
export function withCompanions(shape: Shape): Shape[] {
  const found = new Set([shape])
  for (const each of found) for (const companion of each.companions) found.add(companion)
  return [...found]
}

/** The shapes and everything that they include unconditionally. */
export function withIncluded(shapes: readonly Shape[]): Shape[] {
  const found = new Set(shapes)
  for (const each of found) for (const included of [...each.refs, ...each.allOf]) found.add(included)
  return [...found]
}

/** The field names that one shape spells out. A required name counts, or the object could never be sent. */
export const namesIn = (shape: Shape): string[] => [
  ...new Set([...(shape.properties?.keys() ?? []), ...shape.required]),
]

export function hasType({ types }: Shape, value: unknown): boolean {
  if (!types) return true
  if (value === null) return types.includes('null')
  if (Array.isArray(value)) return types.includes('array')
  return types.includes(typeof value) || (Number.isInteger(value) && types.includes('integer'))
}

/** The subschemas that one shape applies to a field. */
export function fieldShapes(shape: Shape, key: string): Shape[] {
  const named = shape.properties?.get(key)
  const found = named ? [named] : []
  for (const each of shape.patternProperties) if (each.matcher.test(key)) found.push(each.shape)
  if (found.length === 0 && shape.additionalProperties) found.push(shape.additionalProperties)
  return found
}

/** The subschemas that several shapes of one object apply to a field. */
export function shapesOfField(shapes: readonly Shape[], key: string): Shape[] {
  const found: Shape[] = []
  for (const shape of shapes) found.push(...fieldShapes(shape, key))
  return found.length > 0 ? found : shapes.flatMap((shape) => shape.unevaluatedProperties ?? [])
}

/** The subschemas that several shapes of one array apply to an item. */
export function shapesOfItem(shapes: readonly Shape[], index: number): Shape[] {
  const found: Shape[] = []
  for (const shape of shapes) {
    const item = shape.prefixItems[index] ?? shape.items
    if (item) found.push(item)
  }
  return found.length > 0 ? found : shapes.flatMap((shape) => shape.unevaluatedItems ?? [])
}

const saysOfOtherFields = (shape: Shape) => shape.additionalProperties ?? shape.unevaluatedProperties

/** An object is closed when it declares properties or forbids others, and nothing allows others in so many words. */
export function isClosed(shapes: readonly Shape[]): boolean {
  let closed = false
  for (const shape of shapes) {
    const others = saysOfOtherFields(shape)
    if (others && others.source !== false) return false
    if (others || shape.properties) closed = true
  }
  return closed
}

export const declares = (shape: Shape, key: string): boolean =>
  shape.properties?.has(key) ||
  shape.required.includes(key) ||
  shape.patternProperties.some(({ matcher }) => matcher.test(key))
