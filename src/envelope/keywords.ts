import { canonicalJson } from './canonical.js'
import { isJsonArray, isJsonObject, type Json, type JsonObject } from './json.js'
import { SchemaError } from './schema.js'
import { BOUNDS, type Shape } from './shape.js'

const TYPES: readonly Json[] = ['string', 'number', 'integer', 'boolean', 'null', 'array', 'object']
const ANY_TYPE = `one or more of ${TYPES.join(', ')}`

export const isNames = (value: Json): value is readonly string[] =>
  isJsonArray(value) && value.every((name) => typeof name === 'string')
const isString = (value: Json) => typeof value === 'string'
const isNumber = (value: Json) => typeof value === 'number'
const isBoolean = (value: Json) => typeof value === 'boolean'
const isPositive = (value: Json): value is number => isNumber(value) && value > 0
const isCount = (value: Json): value is number => Number.isInteger(value) && (value as number) >= 0
const isType = (value: Json): value is string | string[] =>
  isJsonArray(value) ? value.length > 0 && value.every((name) => TYPES.includes(name)) : TYPES.includes(value)

/** One subschema's keywords, each checked as it is read. A keyword set to null is absent, as many generators mean it. */
export class Keywords {
  /** Most keywords are absent from any one subschema, and a map finds that out far sooner than objects of many shapes. */
  readonly given: ReadonlyMap<string, Json>

  constructor(
    readonly source: JsonObject,
    readonly location: string,
  ) {
    this.given = new Map(Object.entries(source))
  }

  get<T extends Json>(keyword: string, isValid: (value: Json) => value is T, expected: string): T | undefined {
    const value = this.given.get(keyword) ?? undefined
    if (value === undefined || isValid(value)) return value
    throw new SchemaError(`"${keyword}" at ${this.location} must be ${expected}.`)
  }

  count(keyword: string): number | undefined {
    return this.get(keyword, isCount, 'a whole number, 0 or more')
  }

  entries(keyword: string): [string, Json][] {
    const value = this.get(keyword, isJsonObject, 'an object')
    return value ? Object.entries(value) : []
  }
}

/** Reads the keywords that hold no subschema. */
export function readAssertions(shape: Shape, keywords: Keywords): void {
  const { source } = keywords
  const type = keywords.get('type', isType, ANY_TYPE)
  // `nullable` is OpenAPI 3.0's spelling.
  const types = typeof type === 'string' ? [type] : type
  if (types) shape.types = [...new Set(source.nullable === true ? [...types, 'null'] : types)]

  shape.values = keywords.get('enum', isJsonArray, 'an array')
  if (source.const !== undefined) {
    const only = canonicalJson(source.const)
    shape.values = (shape.values ?? [source.const]).filter((value) => canonicalJson(value) === only)
  }

  for (const keyword of BOUNDS) {
    const given = keywords.given.get(keyword)
    if (given === undefined || (typeof given === 'boolean' && keyword.startsWith('exclusive'))) continue
    const bound = keyword.endsWith('imum') ? keywords.get(keyword, isNumber, 'a number') : keywords.count(keyword)
    if (bound !== undefined) shape.bounds[keyword] = bound
  }
  // So is a boolean that makes `minimum` or `maximum` exclusive.
  const { minimum, maximum, ...others } = shape.bounds
  shape.bounds = {
    ...(minimum !== undefined && { [source.exclusiveMinimum === true ? 'exclusiveMinimum' : 'minimum']: minimum }),
    ...(maximum !== undefined && { [source.exclusiveMaximum === true ? 'exclusiveMaximum' : 'maximum']: maximum }),
    ...others,
  }

  shape.multipleOf = keywords.get('multipleOf', isPositive, 'a number above 0')
  shape.pattern = keywords.get('pattern', isString, 'a string')
  shape.format = keywords.get('format', isString, 'a string')
  shape.uniqueItems = keywords.get('uniqueItems', isBoolean, 'true or false') ?? false

  // Hand-written schemas often put `required: true` on the property itself. Ignoring it would drop a check.
  const listed = typeof source.required === 'boolean' ? [] : keywords.get('required', isNames, 'an array of names')
  const marked = keywords.entries('properties').filter(([, field]) => isJsonObject(field) && field.required === true)
  shape.required = [...new Set([...(listed ?? []), ...marked.map(([name]) => name)])]
}
