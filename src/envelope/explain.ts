import { likelyBranches } from './branches.js'
import { notDeclared } from './closed.js'
import { describe, describeBranches } from './describe.js'
import {
  type Issue,
  isJsonArray,
  isJsonObject,
  type Json,
  type JsonObject,
  kindOf,
  MAX_ISSUES,
  type Path,
  pointer,
  shorten,
} from './json.js'
import { accepts, acceptsOwn, companionsFor, unevaluatedKeys } from './judge.js'
import { fieldShapes, hasType, type Shape, withCompanions } from './shape.js'

/**
 * Why a value does not fit the schema as written: a bounded list that says what was expected and quotes no value.
 * @param hidden top-level names that are never listed as valid
 */
export function explain(root: Shape, value: Json, hidden: readonly string[]): Issue[] {
  const explainer = new Explainer(hidden)
  explainer.visit(root, value, [])
  const issues = Array.from(explainer.messages, ([path, message]) => ({ path, message }))
  return issues.length > 0 ? issues : [{ path: '', message: 'Expected a value that fits the schema.' }]
}

class Explainer {
  readonly messages = new Map<string, string>()
  readonly #visited = new Map<Json, Set<Shape>>()

  constructor(readonly hidden: readonly string[]) {}

  visit(shape: Shape, value: Json, path: Path): void {
    if (this.messages.size >= MAX_ISSUES || accepts(shape, value) || this.#isRepeat(shape, value)) return
    const hidden = this.#hiddenAt(path)
    if (shape.source === false) this.#report(path, 'Expected nothing here. Leave it out.')
    else if (!hasType(shape, value)) this.#report(path, mismatch(describe(shape, hidden), [shape], value))
    else {
      if (!acceptsOwn(shape, value)) this.#report(path, `Expected ${describe(shape, hidden)}.`)
      if (isJsonObject(value)) this.#visitFields(shape, value, path)
      if (isJsonArray(value)) this.#visitItems(shape, value, path)
      this.#visitCompanions(shape, value, path)
    }
  }

  #visitFields(shape: Shape, value: JsonObject, path: Path): void {
    const requireField = (name: string, when: string) => {
      const field = shape.properties?.get(name)
      const expected = field ? ` Expected ${describe(field)}.` : ''
      if (!Object.hasOwn(value, name)) this.#report([...path, name], `This field is required${when}.${expected}`)
    }
    for (const name of shape.required) requireField(name, '')
    for (const [given, names] of shape.dependentRequired) {
      if (Object.hasOwn(value, given)) for (const name of names) requireField(name, ` when ${given} is given`)
    }

    const { propertyNames, unevaluatedProperties } = shape
    const unevaluated = new Set(unevaluatedProperties && unevaluatedKeys(shape, value))
    for (const [key, field] of Object.entries(value)) {
      if (this.messages.size >= MAX_ISSUES) return
      const at = [...path, key]
      if (propertyNames && !accepts(propertyNames, key)) {
        this.#report(at, `Expected this field's name to be ${describe(propertyNames)}.`)
      }
      const shapes = unevaluatedProperties && unevaluated.has(key) ? [unevaluatedProperties] : fieldShapes(shape, key)
      for (const each of shapes) {
        const isUndeclared = each.source === false && !shape.properties?.has(key)
        if (isUndeclared) this.#report(at, notDeclared([shape], this.#hiddenAt(path)))
        else this.visit(each, field, at)
      }
    }
  }

  #visitItems(shape: Shape, items: readonly Json[], path: Path): void {
    const unevaluated = new Set(shape.unevaluatedItems && unevaluatedKeys(shape, items).map(Number))
    items.forEach((item, index) => {
      const each = unevaluated.has(index) ? shape.unevaluatedItems : (shape.prefixItems[index] ?? shape.items)
      if (each) this.visit(each, item, [...path, index])
    })
  }

  #visitCompanions(shape: Shape, value: Json, path: Path): void {
    const hidden = this.#hiddenAt(path)
    for (const companion of companionsFor(shape, value)) this.visit(companion, value, path)
    for (const { keyword, branches } of shape.unions) {
      const matching = branches.filter((branch) => accepts(branch, value)).length
      if (matching === 1 || (matching > 1 && keyword === 'anyOf')) continue
      const expected = describeBranches(branches, hidden)
      const [likeliest, another] = likelyBranches(branches, value)
      if (matching > 1) this.#report(path, `This fits several alternatives. Expected only one of: ${expected}.`)
      else if (!likeliest) this.#report(path, mismatch(expected, branches, value))
      else if (another) this.#report(path, `Expected ${expected}.`)
      else this.visit(likeliest, value, path)
    }
    if (shape.not && accepts(shape.not, value)) {
      this.#report(path, `Expected anything but ${describe(shape.not, hidden)}.`)
    }
  }

  /** Several routes through a recursive schema can lead to the same shape and value. */
  #isRepeat(shape: Shape, value: Json): boolean {
    if (typeof value !== 'object' || value === null) return false
    const seen = this.#visited.get(value) ?? new Set()
    if (seen.has(shape)) return true
    this.#visited.set(value, seen.add(shape))
    return false
  }

  #hiddenAt(path: Path): readonly string[] {
    return path.length === 0 ? this.hidden : []
  }

  #report(path: Path, message: string): void {
    const at = pointer(path)
    if (this.messages.size < MAX_ISSUES && !this.messages.has(at)) this.messages.set(at, shorten(message, 800))
  }
}

function mismatch(expected: string, shapes: readonly Shape[], value: Json): string {
  const got = typeof value === 'number' && !Number.isInteger(value) ? 'a fraction' : kindOf(value)
  const hint = value === null ? ' To leave a field unset, omit it.' : isQuoted(shapes, value) ? ' Drop the quotes.' : ''
  return `Expected ${expected}, but got ${got}.${hint}`
}

/** Whether a string is the JSON text of a value of the expected type. */
function isQuoted(shapes: readonly Shape[], value: Json): boolean {
  if (typeof value !== 'string') return false
  try {
    const inner = JSON.parse(value)
    return shapes.flatMap(withCompanions).some((shape) => shape.types && hasType(shape, inner))
  } catch {
    return false
  }
}
