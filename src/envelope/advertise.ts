import { requiredBy, tagsOf } from './branches.js'
import { isJsonArray, isJsonObject, type Json, type JsonObject } from './json.js'
import { isClosed, namesIn, type Shape, withCompanions, withIncluded } from './shape.js'

/** The schema for the model: without the bound fields, and saying `additionalProperties: false` where that is exact. */
export function advertise(root: Shape, bound: readonly string[]): JsonObject {
  const closable = new Set<Json>(closableShapes(root).map((shape) => shape.source))
  const topLevel = new Set<Json>(bound.length > 0 ? withCompanions(root).map((shape) => shape.source) : [])

  function rewrite(node: Json): Json {
    if (isJsonArray(node)) return Object.freeze(node.map(rewrite))
    if (!isJsonObject(node)) return node
    const copy = Object.fromEntries(Object.entries(node).map(([key, value]) => [key, rewrite(value)]))
    if (closable.has(node)) copy.additionalProperties = false
    for (const keyword of topLevel.has(node) ? ['properties', 'required', 'dependentRequired', 'dependencies'] : []) {
      if (copy[keyword]) copy[keyword] = withoutNames(copy[keyword], bound, keyword !== 'properties')
    }
    // Arguments are always an object, and providers want to be told so.
    if (node === root.source) copy.type ??= 'object'
    return Object.freeze(copy)
  }
  return rewrite(root.source) as JsonObject
}

function withoutNames(node: Json, names: readonly string[], inLists: boolean): Json {
  if (isJsonArray(node)) return Object.freeze(node.filter((name) => !names.includes(name as string)))
  if (!isJsonObject(node)) return node
  const kept = Object.entries(node).filter(([name]) => !names.includes(name))
  const inner = (value: Json) => (inLists && isJsonArray(value) ? withoutNames(value, names, false) : value)
  return Object.freeze(Object.fromEntries(kept.map(([name, value]) => [name, inner(value)])))
}

/** `additionalProperties` sees only its own `properties`, so it is exact only on a shape that describes its value alone. */
function closableShapes(root: Shape): Shape[] {
  const alone = new Set<Shape>()
  const shared = new Set<Shape>()

  function visit(shape: Shape, isAlone: boolean): void {
    const seen = isAlone ? alone : shared
    if (seen.has(shape)) return
    seen.add(shape)
    const describing = shape.companions.filter((companion) => withCompanions(companion).some(describesContents))
    const handsOver = isAlone && !describesContents(shape) && areAlternatives(shape, describing)
    for (const companion of shape.companions) visit(companion, handsOver && !shape.condition)
    const contentsAlone = isAlone && describing.length === 0 && shape.patternProperties.length === 0
    for (const child of contentsOf(shape)) visit(child, contentsAlone)
    for (const tested of [shape.not, shape.contains?.shape]) if (tested) visit(tested, false)
  }

  visit(root, true)
  return [...alone].filter((shape) => !shared.has(shape) && declaresEveryField(shape))
}

function declaresEveryField(shape: Shape): boolean {
  const { properties } = shape
  if (!properties || shape.additionalProperties || shape.unevaluatedProperties) return false
  const [, ...companions] = withCompanions(shape)
  return (
    isClosed([shape, ...companions]) &&
    companions.every((companion) => companion.patternProperties.length === 0) &&
    [shape, ...companions].flatMap(namesIn).every((name) => properties.has(name))
  )
}

const contentsOf = (shape: Shape): Shape[] =>
  [
    ...(shape.properties?.values() ?? []),
    ...shape.patternProperties.map((each) => each.shape),
    ...shape.prefixItems,
    shape.additionalProperties,
    shape.unevaluatedProperties,
    shape.items,
    shape.unevaluatedItems,
  ].filter((child) => child !== undefined)

const describesContents = (shape: Shape) => shape.properties !== undefined || contentsOf(shape).length > 0

/** Whether at most one of these companions can describe any one value. */
function areAlternatives(shape: Shape, describing: readonly Shape[]): boolean {
  const requires = (each: Shape) => withCompanions(each).some(({ required }) => required.length > 0)
  const addsNames = shape.companions.some((each) => !describing.includes(each) && requires(each))
  if (shape.required.length > 0 || addsNames || shape.dependentSchemas.length > 0) return false
  if (describing.length <= 1) return true
  const inOneUnion = shape.unions.some(({ branches }) => describing.every((each) => branches.includes(each)))
  return inOneUnion && describing.every((one, index) => describing.slice(0, index).every((other) => differ(one, other)))
}

function differ(one: Shape, other: Shape): boolean {
  const [types, otherTypes] = [one, other].map((shape) => withIncluded([shape]).find((each) => each.types)?.types)
  if (types && otherTypes && !types.some((type) => otherTypes.includes(type))) return true
  const otherTags = tagsOf(other)
  return [...tagsOf(one)].some(
    ([name, values]) =>
      [one, other].some((shape) => requiredBy(shape).includes(name)) &&
      otherTags.get(name)?.every((value) => !values.includes(value)),
  )
}
