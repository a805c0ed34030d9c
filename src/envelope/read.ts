import { isKnownFormat } from './formats.js'
import { isJsonArray, isJsonObject, type Json, type JsonObject } from './json.js'
import { isNames, Keywords, readAssertions } from './keywords.js'
import { References } from './references.js'
import { type Matcher, SchemaError, type SchemaOptions } from './schema.js'
import { type SchemaDocument, Shape } from './shape.js'

const DIALECTS = /^https?:\/\/json-schema\.org\/(draft-07|draft\/2020-12)\/schema#?$/

const isList = (value: Json): value is readonly Json[] => isJsonArray(value) && value.length > 0

export interface ReadOptions extends SchemaOptions {
  checksFormats?: boolean
}

/**
 * Checks a whole JSON Schema and resolves its references, so that whatever is wrong with it is found at load.
 * The two dialects spell some keywords differently; either spelling is enforced in both.
 * @throws SchemaError
 */
export function readSchema(schema: JsonObject, options: ReadOptions = {}): { root: Shape; warnings: string[] } {
  const reader = new Reader(schema, options)
  const root = reader.read(schema, '#')
  const finished = new Set<Shape>()
  for (const shape of reader.shapes.values()) refuseLoops(shape, [], finished)
  return { root, warnings: [...reader.warnings] }
}

class Reader {
  readonly shapes = new Map<Json, Shape>()
  readonly warnings = new Set<string>()
  readonly #document: SchemaDocument
  #references?: References

  constructor(
    readonly schema: JsonObject,
    readonly options: ReadOptions,
  ) {
    this.#document = { patterns: new Map(), checksFormats: options.checksFormats ?? true }
  }

  read(source: Json, location: string): Shape {
    const known = this.shapes.get(source)
    if (known) return known
    if (typeof source !== 'boolean' && !isJsonObject(source)) {
      throw new SchemaError(`${location} must be a schema: an object such as { "type": "string" }, or a boolean.`)
    }
    const shape = new Shape(source, location, this.#document)
    this.shapes.set(source, shape)
    if (typeof source === 'boolean') return shape

    if (source.$schema != null && !DIALECTS.test(String(source.$schema))) {
      const dialect = JSON.stringify(source.$schema)
      throw new SchemaError(`The dialect ${dialect} is not supported. Use JSON Schema 2020-12 or draft 7.`)
    }
    const keywords = new Keywords(source, location)
    readAssertions(shape, keywords)
    if (shape.pattern !== undefined) this.#pattern(shape.pattern, location)
    if (shape.format && this.#document.checksFormats && !isKnownFormat(shape.format)) {
      this.warnings.add(`The format "${shape.format}" is unknown, so it is not checked.`)
    }
    this.#readFields(shape, keywords)
    this.#readItems(shape, keywords)
    this.#readCompanions(shape, keywords)
    for (const keyword of ['$defs', 'definitions']) this.#named(keywords, keyword)
    return shape
  }

  #readFields(shape: Shape, keywords: Keywords): void {
    if (keywords.source.properties != null) shape.properties = new Map(this.#named(keywords, 'properties'))
    shape.patternProperties = this.#named(keywords, 'patternProperties').map(([source, field]) => {
      return { source, matcher: this.#pattern(source, shape.location), shape: field }
    })
    shape.additionalProperties = this.#one(keywords, 'additionalProperties')
    shape.unevaluatedProperties = this.#one(keywords, 'unevaluatedProperties')
    shape.propertyNames = this.#one(keywords, 'propertyNames')
    for (const keyword of ['dependencies', 'dependentRequired', 'dependentSchemas']) {
      for (const [name, needs] of keywords.entries(keyword)) {
        const location = `${shape.location}/${keyword}/${name}`
        if (isNames(needs)) shape.dependentRequired = [...shape.dependentRequired, [name, needs]]
        else shape.dependentSchemas = [...shape.dependentSchemas, [name, this.read(needs, location)]]
      }
    }
  }

  #readItems(shape: Shape, keywords: Keywords): void {
    const isDraft7Tuple = isJsonArray(keywords.source.items)
    const [prefix, rest] = isDraft7Tuple ? ['items', 'additionalItems'] : ['prefixItems', 'items']
    const tuple = keywords.get(prefix, isJsonArray, 'an array of schemas') ?? []
    shape.prefixItems = tuple.map((item, index) => this.read(item, `${shape.location}/${prefix}/${index}`))
    shape.items = this.#one(keywords, rest)
    shape.unevaluatedItems = this.#one(keywords, 'unevaluatedItems')
    const contained = this.#one(keywords, 'contains')
    if (!contained) return
    const [min = 1, max = Infinity] = [keywords.count('minContains'), keywords.count('maxContains')]
    shape.contains = { shape: contained, min, max }
  }

  #readCompanions(shape: Shape, keywords: Keywords): void {
    for (const keyword of ['$ref', '$dynamicRef'] as const) {
      if (keywords.given.get(keyword) == null) continue
      this.#references ??= new References(this.schema)
      const target = this.#references.resolve(keywords.source, keyword, shape.location)
      shape.refs = [...shape.refs, this.read(target, String(keywords.source[keyword]))]
    }
    shape.allOf = this.#list(keywords, 'allOf')
    for (const keyword of ['anyOf', 'oneOf'] as const) {
      const branches = this.#list(keywords, keyword)
      if (branches.length > 0) shape.unions = [...shape.unions, { keyword, branches }]
    }
    shape.not = this.#one(keywords, 'not')
    const [test, met, unmet] = ['if', 'then', 'else'].map((keyword) => this.#one(keywords, keyword))
    if (test) shape.condition = { test, met, unmet }
    shape.companions = [
      ...shape.refs,
      ...shape.allOf,
      ...shape.unions.flatMap(({ branches }) => branches),
      ...shape.dependentSchemas.map(([, dependent]) => dependent),
      ...(test ? [test, met, unmet].filter((each) => each !== undefined) : []),
    ]
  }

  #one({ given, location }: Keywords, keyword: string): Shape | undefined {
    const value = given.get(keyword)
    return value == null ? undefined : this.read(value, `${location}/${keyword}`)
  }

  #list(keywords: Keywords, keyword: string): Shape[] {
    const list = keywords.get(keyword, isList, 'an array of one or more schemas') ?? []
    return list.map((item, index) => this.read(item, `${keywords.location}/${keyword}/${index}`))
  }

  #named(keywords: Keywords, keyword: string): [string, Shape][] {
    const at = `${keywords.location}/${keyword}`
    return keywords.entries(keyword).map(([name, value]) => [name, this.read(value, `${at}/${name}`)])
  }

  #pattern(source: string, location: string): Matcher {
    const { patterns } = this.#document
    try {
      const matcher = patterns.get(source) ?? this.options.compilePattern?.(source) ?? this.#regExp(source)
      patterns.set(source, matcher)
      return matcher
    } catch (cause) {
      const why = cause instanceof Error ? cause.message : String(cause)
      throw new SchemaError(`The pattern at ${location} does not compile (${why}). Correct or remove it.`, { cause })
    }
  }

  #regExp(source: string): RegExp {
    // zod writes endsWith as `.*suffix$`. The opening matches nothing more, and makes a search quadratic.
    const searched = source.replace(/^\.\*(?![?*+{])/, '')
    try {
      return new RegExp(searched, 'u')
    } catch {
      const lenient = new RegExp(searched)
      this.warnings.add(`The pattern ${source} is not valid in Unicode mode, so it is matched without the u flag.`)
      return lenient
    }
  }
}

/** Recursion must pass through a field or an item, or validation would never end. */
function refuseLoops(shape: Shape, trail: Shape[], finished: Set<Shape>): void {
  if (finished.has(shape)) return
  if (trail.includes(shape)) {
    throw new SchemaError(`${shape.location} refers to itself without end. Recurse through a property or an item.`)
  }
  for (const next of [...shape.companions, ...(shape.not ? [shape.not] : [])]) {
    refuseLoops(next, [...trail, shape], finished)
  }
  finished.add(shape)
}
