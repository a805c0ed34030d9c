import { likelyBranches } from './branches.js'
import { listOf } from './describe.js'
import { type Issue, isJsonArray, type Json, type JsonObject, MAX_ISSUES, type Path, pointer } from './json.js'
import { accepts, companionsFor } from './judge.js'
import { declares, isClosed, namesIn, type Shape, shapesOfField, shapesOfItem, withIncluded } from './shape.js'

/**
 * The fields, at any depth, that the schema does not declare. In a union only the branches that the value matches
 * count, since the others have checked nothing.
 * @param hidden top-level names that are never listed as valid
 */
export const undeclaredFields = (root: Shape, value: Json, hidden: readonly string[]): Issue[] =>
  findFields(root, value, shapesFor, (shapes, path) => notDeclared(shapes, path.length === 1 ? hidden : []))

/**
 * The fields that a library stripped. Where several branches of a union match, zod and valibot take the first and
 * silently drop the fields of the others, and a call must not run without part of what it asked for.
 */
export function droppedFields(root: Shape, sent: Json, given: Json): Issue[] {
  return findFields(root, sent, shapesOfFirstBranches, (_, path) => {
    const kept = path.reduce<Json | undefined>((value, key) => (value as JsonObject | undefined)?.[key], given)
    return kept === undefined
      ? 'This field belongs to another alternative. Expected the fields of only one.'
      : undefined
  })
}

function findFields(
  root: Shape,
  value: Json,
  select: (given: readonly Shape[], value: Json) => readonly Shape[],
  faultOf: (shapes: readonly Shape[], path: Path) => string | undefined,
): Issue[] {
  const issues: Issue[] = []
  const path: (string | number)[] = []

  function visit(given: readonly Shape[], node: Json): void {
    if (given.length === 0) return
    const shapes = select(given, node)
    if (isJsonArray(node)) {
      node.forEach((item, index) => {
        if (isContainer(item)) descend(index, shapesOfItem(shapes, index), item)
      })
    } else if (isContainer(node)) {
      const closed = isClosed(shapes)
      for (const key of Object.keys(node)) {
        if (issues.length >= MAX_ISSUES) return
        const field = (node as Record<string, Json>)[key] as Json
        if (closed && !shapes.some((shape) => declares(shape, key) || isTested(shape, key))) {
          const message = faultOf(shapes, [...path, key])
          if (message) issues.push({ path: pointer([...path, key]), message })
        } else if (isContainer(field)) descend(key, shapesOfField(shapes, key), field)
      }
    }
  }

  function descend(key: string | number, shapes: readonly Shape[], node: Json): void {
    path.push(key)
    if (issues.length < MAX_ISSUES) visit(shapes, node)
    path.pop()
  }

  visit([root], value)
  return issues
}

export function notDeclared(shapes: readonly Shape[], hidden: readonly string[]): string {
  const names = [...new Set(shapes.flatMap(namesIn))].filter((name) => !hidden.includes(name))
  const patterns = shapes.flatMap((shape) => shape.patternProperties.map(({ source }) => `names matching ${source}`))
  const valid = [...names, ...patterns]
  return `This field is not declared. ${valid.length > 0 ? `Valid fields: ${listOf(valid)}.` : 'Expected no fields.'}`
}

/** Every subschema that describes this value. Where no branch of a union matches, the likeliest ones stand in. */
function shapesFor(given: readonly Shape[], value: Json): readonly Shape[] {
  if (given.length === 1 && given[0]?.companions.length === 0) return given
  const found = new Set(given)
  for (const shape of found) {
    for (const companion of companionsFor(shape, value)) found.add(companion)
    for (const { branches } of shape.unions) {
      if (branches.some((branch) => found.has(branch) && accepts(branch, value))) continue
      for (const branch of likelyBranches(branches, value)) found.add(branch)
    }
  }
  return [...found]
}

function shapesOfFirstBranches(given: readonly Shape[], value: Json): readonly Shape[] {
  const found = new Set(given)
  for (const { refs, allOf, unions } of found) {
    const firsts = unions.flatMap(({ branches }) => branches.find((branch) => accepts(branch, value)) ?? [])
    for (const companion of [...refs, ...allOf, ...firsts]) found.add(companion)
  }
  return [...found]
}

const isContainer = (value: Json) => typeof value === 'object' && value !== null

/** An `if` declares the fields that it tests, but closes nothing. */
const isTested = ({ condition }: Shape, key: string) =>
  condition !== undefined && withIncluded([condition.test]).some((shape) => declares(shape, key))
