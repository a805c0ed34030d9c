import { isJsonObject, type Json } from './json.js'
import { hasType, type Shape, withIncluded } from './shape.js'

/** The fields that a branch fixes to listed values, which tell it from the other branches of its union. */
export function tagsOf(branch: Shape): Map<string, readonly Json[]> {
  const tags = new Map<string, readonly Json[]>()
  for (const shape of withIncluded([branch])) {
    for (const [name, field] of shape.properties ?? []) {
      const values = withIncluded([field]).find((each) => each.values)?.values
      if (values?.every((value) => typeof value !== 'object' || value === null)) tags.set(name, values)
    }
  }
  return tags
}

export const requiredBy = (branch: Shape): string[] => withIncluded([branch]).flatMap((shape) => shape.required)

/** The branches that a value was most likely meant for: by its type, then its tags, then its required fields. */
export function likelyBranches(branches: readonly Shape[], value: unknown): readonly Shape[] {
  const typed = branches.filter((branch) => withIncluded([branch]).every((shape) => hasType(shape, value)))
  if (typed.length < 2 || !isJsonObject(value)) return typed
  const hasTags = (branch: Shape) =>
    [...tagsOf(branch)].every(([name, values]) => {
      const tag = value[name]
      return tag === undefined || typeof tag === 'object' || values.includes(tag)
    })
  const hasRequired = (branch: Shape) => requiredBy(branch).every((name) => value[name] !== undefined)
  return narrow(narrow(typed, hasTags), hasRequired)
}

function narrow(branches: Shape[], test: (branch: Shape) => boolean): Shape[] {
  const passing = branches.filter(test)
  return passing.length > 0 ? passing : branches
}
