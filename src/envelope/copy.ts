import { type Json, kindOf, type Path, pointer, type SizeLimits, setField } from './json.js'
import { INEXACT_NUMBER, isUnsafeInteger } from './numbers.js'

/**
 * Where a value comes from, which decides how strictly it is read.
 * - `model`: plain JSON only, and nothing that two readers could take differently.
 * - `plain`: plain JSON; undefined properties are skipped.
 * - `program`: as `plain`, and class instances and `toJSON` are read as `JSON.stringify` reads them.
 */
export type Origin = 'model' | 'plain' | 'program'

/** A value that cannot be carried. It names the place and never quotes the value. */
export class JsonFault extends Error {
  readonly path: string
  constructor(
    readonly kind: 'too_large' | 'not_json' | 'inexact',
    path: Path,
    readonly problem: string,
  ) {
    super(path.length > 0 ? `${pointer(path)}: ${problem}` : problem)
    this.path = pointer(path)
  }
}

export const tooManyBytes = ({ maxBytes }: SizeLimits) =>
  new JsonFault('too_large', [], `Expected at most ${maxBytes} bytes of JSON.`)

export const tooDeep = ({ maxDepth }: SizeLimits, path: Path) =>
  new JsonFault('too_large', path, `Expected at most ${maxDepth} levels of nesting.`)

const NEEDS_MEASURING = /[^ !#-[\]-~]/
const LONE_SURROGATE = /\p{Surrogate}/u

/** What `JSON.stringify` would write in place of this value. */
export function afterToJson(value: unknown): unknown {
  const toJSON = typeof value === 'object' && value !== null && (value as { toJSON?: unknown }).toJSON
  return typeof toJSON === 'function' ? toJSON.call(value) : value
}

/** False for a Map, a Set, a Promise and the like, which keep their contents outside their fields. */
export const isRecord = (value: unknown): value is Record<string, unknown> =>
  Object.prototype.toString.call(value) === '[object Object]'

function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value)
  // The last test admits plain objects from another realm, such as a test runner's.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null
}

/** Makes frozen copies, counting the bytes of their JSON text so as to stop as soon as a limit is passed. */
export class Copier {
  readonly path: (string | number)[] = []
  bytes = 0
  readonly #ancestors: object[] = []

  constructor(
    readonly origin: Origin,
    readonly limits: SizeLimits,
  ) {}

  copy(value: unknown): Json {
    return this.copyAsIs(this.origin === 'program' ? afterToJson(value) : value)
  }

  copyAsIs(value: unknown): Json {
    if (typeof value === 'string') return this.text(value)
    if (typeof value === 'number') return this.#number(value)
    if (typeof value === 'boolean' || value === null) {
      this.spend(value === false ? 5 : 4)
      return value
    }
    if (typeof value !== 'object') throw this.#notJson(kindOf(value))
    if (this.#ancestors.includes(value)) throw this.#notJson('a circular reference')
    this.checkDepth()
    this.#ancestors.push(value)
    try {
      return Object.freeze(Array.isArray(value) ? this.#array(value) : this.#object(value))
    } finally {
      this.#ancestors.pop()
    }
  }

  checkDepth(): void {
    if (this.path.length >= this.limits.maxDepth) throw tooDeep(this.limits, this.path)
  }

  spend(bytes: number): void {
    this.bytes += bytes
    if (this.bytes > this.limits.maxBytes) throw tooManyBytes(this.limits)
  }

  text(text: string): string {
    this.spend(text.length + 2)
    if (!NEEDS_MEASURING.test(text)) return text
    if (this.origin === 'model' && LONE_SURROGATE.test(text)) throw this.#notJson('text with half a surrogate pair')
    this.spend(Buffer.byteLength(JSON.stringify(text)) - text.length - 2)
    return text
  }

  #number(value: number): number {
    if (!Number.isFinite(value)) throw this.#notJson('a number that is not finite')
    if (this.origin === 'model' && isUnsafeInteger(value)) throw new JsonFault('inexact', this.path, INEXACT_NUMBER)
    this.spend(String(value).length)
    // The canonical form writes -0 as 0, and what runs must be what was hashed.
    return value === 0 ? 0 : value
  }

  #array(items: unknown[]): Json[] {
    const copy: Json[] = []
    const { length } = items
    this.spend(Math.max(length + 1, 2))
    for (let index = 0; index < length; index++) {
      this.path.push(index)
      copy.push(this.copy(this.#read(items, index)))
      this.path.pop()
    }
    return copy
  }

  #object(fields: object): Json {
    if (!(this.origin === 'program' ? isRecord(fields) : isPlain(fields))) throw this.#notJson('a class instance')
    const copy: Record<string, Json> = {}
    let count = 0
    for (const key of Object.keys(fields)) {
      this.path.push(key)
      if (key === '__proto__' && this.origin === 'model') throw this.#notJson('the reserved key __proto__')
      const value = this.#read(fields, key)
      if (value !== undefined || this.origin === 'model') {
        this.spend(2)
        setField(copy, this.text(key), this.copy(value))
        count++
      }
      this.path.pop()
    }
    this.spend(count > 0 ? 1 : 2)
    return copy
  }

  #read(container: object, key: string | number): unknown {
    if (this.origin !== 'model') return (container as Record<string, unknown>)[key]
    const descriptor = Object.getOwnPropertyDescriptor(container, key)
    if (descriptor?.get) throw this.#notJson('a getter')
    return descriptor?.value
  }

  #notJson(found: string): JsonFault {
    return new JsonFault('not_json', this.path, `Expected plain JSON, but got ${found}.`)
  }
}
