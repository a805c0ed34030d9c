import { likelyBranches } from './branches.js'
import { afterToJson, Copier, isRecord, JsonFault } from './copy.js'
import { isJsonObject, type Json, type SizeLimits, setField } from './json.js'
import { accepts } from './judge.js'
import {
  declares,
  isClosed,
  namesIn,
  type Shape,
  shapesOfField,
  shapesOfItem,
  withCompanions,
  withIncluded,
} from './shape.js'

/** How many times the size limit may be spent on trying the branches of unions, whose nesting multiplies the work. */
const EFFORT = 16

/**
 * A frozen JSON copy of a result that holds only what the schema declares. Undeclared fields are never read.
 * @throws JsonFault if what remains is not JSON, or passes a limit.
 */
export const trim = (root: Shape, result: unknown, limits: SizeLimits): Json => new Trimmer(limits).trim([root], result)

class Trimmer {
  readonly #copier: Copier
  #discardedBytes = 0

  constructor(readonly limits: SizeLimits) {
    this.#copier = new Copier('program', limits)
  }

  trim(shapes: readonly Shape[], raw: unknown): Json {
    const value = afterToJson(raw)
    if (shapes.length === 0 || !(Array.isArray(value) || isRecord(value))) return this.#copier.copyAsIs(value)
    this.#copier.checkDepth()
    return this.#resolve(shapes, value, [])
  }

  /** Settles one union, condition or dependency at a time, until the shapes that describe the value are known. */
  #resolve(given: readonly Shape[], value: object, settled: readonly object[]): Json {
    const shapes = given.some((shape) => shape.companions.length > 0) ? withIncluded(given) : given
    const isOpen = (choice: object) => !settled.includes(choice)
    const taking = (choice: object, ...more: (Shape | undefined)[]) =>
      this.#resolve([...shapes, ...more.filter((shape) => shape !== undefined)], value, [...settled, choice])

    for (const { unions, condition, dependentSchemas } of shapes) {
      const union = unions.find(isOpen)
      if (union) return this.#choose(union.branches, value, (branch) => taking(union, branch))
      if (condition && isOpen(condition)) {
        const { test, met, unmet } = condition
        const tested = this.#attempt(() => taking(condition, test))
        return tested !== undefined && accepts(test, tested) ? taking(condition, test, met) : taking(condition, unmet)
      }
      const dependency = dependentSchemas.find(isOpen)
      if (dependency) return taking(dependency, read(value, dependency[0]) === undefined ? undefined : dependency[1])
    }
    return Object.freeze(Array.isArray(value) ? this.#items(shapes, value) : this.#fields(shapes, value))
  }

  /** Of the branches that the trimmed value matches, takes the first that declares the most of its fields. */
  #choose(branches: readonly Shape[], value: object, trimTo: (branch: Shape) => Json): Json {
    const likely = likelyBranches(branches, value)
    if (likely.length === 1) return trimTo(likely[0] as Shape)
    let best: { value: Json; score: number } | undefined
    for (const branch of likely) {
      const trimmed = this.#attempt(() => trimTo(branch))
      if (trimmed === undefined || !accepts(branch, trimmed)) continue
      const names = withCompanions(branch).flatMap(namesIn)
      const score = isJsonObject(trimmed) ? Object.keys(trimmed).filter((key) => names.includes(key)).length : 0
      if (!best || score > best.score) best = { value: trimmed, score }
    }
    if (!best) throw new JsonFault('not_json', this.#copier.path, 'Expected a value that fits one of the alternatives.')
    return this.#copier.copyAsIs(best.value)
  }

  /** Runs a trial whose bytes do not count towards the result, and which gives nothing if it meets a non-JSON value. */
  #attempt(trial: () => Json): Json | undefined {
    const copier = this.#copier
    const { bytes } = copier
    const depth = copier.path.length
    if (this.#discardedBytes > EFFORT * this.limits.maxBytes) {
      throw new JsonFault('too_large', [], 'Expected a result that is simpler to match to its alternatives.')
    }
    try {
      return trial()
    } catch (error) {
      if (error instanceof JsonFault && error.kind !== 'too_large') return undefined
      throw error
    } finally {
      this.#discardedBytes += copier.bytes - bytes + 16
      copier.bytes = bytes
      copier.path.length = depth
    }
  }

  #items(shapes: readonly Shape[], items: unknown[]): Json[] {
    this.#copier.spend(Math.max(items.length + 1, 2))
    return Array.from(items, (item, index) => this.#child(index, shapesOfItem(shapes, index), item ?? null))
  }

  #fields(shapes: readonly Shape[], value: object): Json {
    const closed = isClosed(shapes)
    const keys = new Set(Object.keys(value))
    // A declared field may be a getter on a model class.
    for (const shape of shapes) for (const name of shape.properties?.keys() ?? []) keys.add(name)
    const copy: Record<string, Json> = {}
    let count = 0
    for (const key of keys) {
      if (closed && !shapes.some((shape) => declares(shape, key))) continue
      const fieldShapes = shapesOfField(shapes, key)
      const field = fieldShapes.some((shape) => shape.source === false) ? undefined : read(value, key)
      if (field === undefined) continue
      this.#copier.spend(2)
      setField(copy, this.#copier.text(key), this.#child(key, fieldShapes, field))
      count++
    }
    this.#copier.spend(count > 0 ? 1 : 2)
    return copy
  }

  #child(key: string | number, shapes: readonly Shape[], value: unknown): Json {
    this.#copier.path.push(key)
    const trimmed = this.trim(shapes, value)
    this.#copier.path.pop()
    return trimmed
  }
}

const read = (value: object, key: string): unknown =>
  key in Object.prototype && !Object.hasOwn(value, key) ? undefined : (value as Record<string, unknown>)[key]
