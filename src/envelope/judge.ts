import { Ajv, type AnySchema, type SchemaObject } from 'ajv'
import { canonicalJson } from './canonical.js'
import { FORMATS, isKnownFormat } from './formats.js'
import { isJsonArray, isJsonObject, type Json, type JsonObject } from './json.js'
import { isMultipleOf } from './numbers.js'
import { fieldShapes, type SchemaDocument, type Shape } from './shape.js'

type Test = (value: Json) => boolean

/**
 * Whether a value fits a subschema as written. ajv compiles it on first use, from keywords that were checked at load,
 * and never sees a reference. The value must not change afterwards, since verdicts are remembered.
 */
export function accepts(shape: Shape, value: Json): boolean {
  shape.validator ??= compile(shape, rulesOf(shape))
  return shape.validator(value)
}

const ownValidators = new WeakMap<Shape, Test>()

/** Whether a value fits the keywords that speak of the value itself, leaving its fields, items and branches aside. */
export const acceptsOwn = (shape: Shape, value: Json): boolean =>
  remember(ownValidators, shape, () => compile(shape, ownRules(shape, [])))(value)

const verdicts = new WeakMap<Shape, WeakMap<object, boolean>>()

/** Without this, a recursive union would judge each level once for every branch above it. */
function acceptsOnce(shape: Shape, value: Json): boolean {
  if (typeof value !== 'object' || value === null) return accepts(shape, value)
  const known = remember(verdicts, shape, () => new WeakMap<object, boolean>())
  return remember(known, value, () => accepts(shape, value))
}

function remember<K extends object, V>(cache: WeakMap<K, V>, key: K, make: () => V): V {
  const value = cache.get(key) ?? make()
  cache.set(key, value)
  return value
}

/** The subschemas that a shape applies to this very value: those it includes, and the branches that the value takes. */
export function companionsFor(shape: Shape, value: Json): Shape[] {
  const found = [...shape.refs, ...shape.allOf]
  for (const { branches } of shape.unions) found.push(...branches.filter((branch) => accepts(branch, value)))
  for (const [name, dependent] of shape.dependentSchemas) {
    if (isJsonObject(value) && Object.hasOwn(value, name)) found.push(dependent)
  }
  const outcome = shape.condition?.[accepts(shape.condition.test, value) ? 'met' : 'unmet']
  return outcome ? [...found, outcome] : found
}

/** The fields or items that are left to `unevaluatedProperties` or `unevaluatedItems`. */
export function unevaluatedKeys(shape: Shape, value: JsonObject | readonly Json[]): string[] {
  const found = new Set([shape])
  for (const each of found) {
    for (const companion of companionsFor(each, value)) found.add(companion)
    if (each.condition && accepts(each.condition.test, value)) found.add(each.condition.test)
  }
  const evaluates = (each: Shape, key: string) => {
    if (!isJsonArray(value)) return fieldShapes(each, key).length > 0 || (each !== shape && each.unevaluatedProperties)
    if (Number(key) < each.prefixItems.length || each.items || (each !== shape && each.unevaluatedItems)) return true
    return each.contains && accepts(each.contains.shape, value[Number(key)] as Json)
  }
  const shapes = [...found]
  return Object.keys(value).filter((key) => !shapes.some((each) => evaluates(each, key)))
}

// One compiler for each schema, so that its code is collected with the tool.
const compilers = new WeakMap<SchemaDocument, Ajv>()

const compile = ({ document }: Shape, rules: AnySchema) =>
  remember(compilers, document, () => createCompiler(document)).compile(rules) as Test

function createCompiler({ patterns }: SchemaDocument): Ajv {
  const regExp = (source: string) => ({
    test: (text: string) => patterns.get(source)?.test(text) === true,
    toString: () => source,
  })
  return new Ajv({
    meta: false,
    validateSchema: false,
    strict: false,
    messages: false,
    ownProperties: true,
    formats: FORMATS,
    code: { regExp: Object.assign(regExp, { code: 'regExp' }), optimize: false },
    keywords: [{ keyword: 'passes', post: true, errors: false, validate: passesAll }],
  })
}

const passesAll = (tests: Test[], value: Json) => tests.every((test) => test(value))

/**
 * ajv divides in binary, compares items pairwise, and calls a value's own `valueOf` field when it compares objects,
 * so those keywords become tests of ours.
 */
function ownRules(shape: Shape, further: Test[]): SchemaObject {
  const { values, multipleOf, contains, format } = shape
  const tests = [...further]
  if (values) {
    const allowed = new Set(values.map(canonicalJson))
    tests.push((value) => allowed.has(canonicalJson(value)))
  }
  if (multipleOf) tests.push((value) => typeof value !== 'number' || isMultipleOf(value, multipleOf))
  if (shape.uniqueItems) {
    tests.push((value) => !isJsonArray(value) || new Set(value.map(canonicalJson)).size === value.length)
  }
  if (contains) {
    const isInRange = (count: number) => count >= contains.min && count <= contains.max
    tests.push(
      (value) => !isJsonArray(value) || isInRange(value.filter((item) => accepts(contains.shape, item)).length),
    )
  }
  return {
    ...shape.bounds,
    ...(shape.types && { type: [...shape.types] }),
    ...(shape.pattern !== undefined && { pattern: shape.pattern }),
    ...(format && shape.document.checksFormats && isKnownFormat(format) && { format }),
    ...(tests.length > 0 && { passes: tests }),
  }
}

function rulesOf(shape: Shape): AnySchema {
  if (typeof shape.source === 'boolean') return shape.source
  const { unevaluatedProperties, unevaluatedItems, prefixItems, condition } = shape
  const tests: Test[] = shape.refs.map((target) => (value) => acceptsOnce(target, value))
  const restFits = (rest: Shape, value: JsonObject | readonly Json[]) =>
    unevaluatedKeys(shape, value).every((key) => accepts(rest, (value as JsonObject)[key] as Json))
  if (unevaluatedProperties) tests.push((value) => !isJsonObject(value) || restFits(unevaluatedProperties, value))
  if (unevaluatedItems) tests.push((value) => !isJsonArray(value) || restFits(unevaluatedItems, value))

  const rules = ownRules(shape, tests)
  const put = (keyword: string, child: Shape | undefined) => {
    if (child) rules[keyword] = rulesOf(child)
  }
  const byName = (named: Iterable<readonly [string, Shape]>) =>
    Object.fromEntries(Array.from(named, ([name, child]) => [name, rulesOf(child)]))

  if (shape.required.length > 0) rules.required = shape.required
  if (shape.properties) rules.properties = byName(shape.properties)
  if (shape.patternProperties.length > 0) {
    rules.patternProperties = byName(shape.patternProperties.map((each) => [each.source, each.shape]))
  }
  put('additionalProperties', shape.additionalProperties)
  put('propertyNames', shape.propertyNames)
  if (prefixItems.length > 0) rules.items = prefixItems.map(rulesOf)
  put(prefixItems.length > 0 ? 'additionalItems' : 'items', shape.items)
  put('not', shape.not)
  if (condition?.met || condition?.unmet) put('if', condition.test)
  put('then', condition?.met)
  put('else', condition?.unmet)
  for (const { keyword, branches } of shape.unions) rules[keyword] = branches.map(rulesOf)
  const all = [
    ...shape.allOf.map(rulesOf),
    ...shape.dependentRequired.map(([name, needs]) => ({ dependencies: { [name]: needs } })),
    ...shape.dependentSchemas.map((dependent) => ({ dependencies: byName([dependent]) })),
  ]
  if (all.length > 0) rules.allOf = all
  return rules
}
