import { isJsonArray, isJsonObject, type Json, type JsonObject, keysAlong } from './json.js'
import { SchemaError } from './schema.js'

const ROOT_URI = 'callseal://schema/root'
const HOLDS_DATA = new Set(['const', 'enum', 'default', 'example', 'examples'])
const HOLDS_NAMES = new Set([
  'properties',
  'patternProperties',
  '$defs',
  'definitions',
  'dependencies',
  'dependentSchemas',
])

/** Resolves references within one schema. Nothing is ever fetched. */
export class References {
  readonly #byUri = new Map<string, JsonObject>()
  readonly #baseOf = new Map<JsonObject, string>()
  readonly #dynamicAnchors: string[] = []

  constructor(root: JsonObject) {
    this.#byUri.set(ROOT_URI, root)
    this.#index(root, ROOT_URI)
  }

  resolve(from: JsonObject, keyword: '$ref' | '$dynamicRef', location: string): Json {
    const reference = from[keyword]
    const fail = (why: string) => new SchemaError(`${keyword} ${JSON.stringify(reference)} at ${location} ${why}`)
    const uri = typeof reference === 'string' && split(reference, this.#baseOf.get(from) ?? ROOT_URI)
    if (!uri) throw fail('is not a valid reference.')
    const resource = this.#byUri.get(uri.base)
    if (!resource) throw fail('points outside the schema. Nothing is fetched: copy its target into $defs.')
    if (keyword === '$dynamicRef' && this.#dynamicAnchors.filter((name) => name === uri.fragment).length > 1) {
      throw fail('has several possible targets, which is not supported. Use $ref.')
    }
    const isPointer = uri.fragment === '' || uri.fragment.startsWith('/')
    const target = isPointer ? follow(resource, uri.fragment) : this.#byUri.get(`${uri.base}#${uri.fragment}`)
    if (target === undefined) throw fail('points to nothing. Add its target, or correct the reference.')
    return target
  }

  #index(node: Json | undefined, outerBase: string): void {
    if (isJsonArray(node)) for (const item of node) this.#index(item, outerBase)
    if (!isJsonObject(node)) return
    const id = typeof node.$id === 'string' ? split(node.$id, outerBase) : undefined
    const base = id?.base ?? outerBase
    this.#baseOf.set(node, base)
    if (base !== outerBase) this.#byUri.set(base, node)
    for (const anchor of [id?.fragment, node.$anchor, node.$dynamicAnchor]) {
      if (anchor && typeof anchor === 'string') this.#byUri.set(`${base}#${anchor}`, node)
    }
    if (typeof node.$dynamicAnchor === 'string') this.#dynamicAnchors.push(node.$dynamicAnchor)
    for (const [keyword, value] of Object.entries(node)) {
      if (HOLDS_DATA.has(keyword)) continue
      this.#index(HOLDS_NAMES.has(keyword) && isJsonObject(value) ? Object.values(value) : value, base)
    }
  }
}

function split(reference: string, base: string): { base: string; fragment: string } | undefined {
  try {
    if (reference.startsWith('#')) return { base, fragment: decodeURIComponent(reference.slice(1)) }
    const [resource = '', fragment = ''] = new URL(reference, base).href.split('#')
    return { base: resource, fragment: decodeURIComponent(fragment) }
  } catch {
    return undefined
  }
}

function follow(resource: JsonObject, pointer: string): Json | undefined {
  let node: Json | undefined = resource
  for (const key of keysAlong(pointer)) {
    node = typeof node === 'object' && node !== null && Object.hasOwn(node, key) ? (node as JsonObject)[key] : undefined
  }
  return node
}
