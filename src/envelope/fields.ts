import { pointer } from './json.js'
import { namesIn, type Shape, withCompanions } from './shape.js'

/** Shared definitions can multiply paths without bound. Past this many, each definition is entered only once more. */
const MAX_PATHS = 10_000

/**
 * Every property that a schema declares, at any depth, through references and combinators. In a path, `*` stands for
 * any item of an array or any key of a map. A recursive definition is listed down to where it repeats.
 */
export function declaredFields(root: Shape): { path: string; name: string }[] {
  const fields = new Map<string, string>()
  const entered = new Set<Shape>()
  let visits = 0

  function visit(start: Shape, path: string, ancestors: readonly Shape[]): void {
    for (const shape of withCompanions(start)) {
      if (ancestors.includes(shape) || (++visits > MAX_PATHS && entered.has(shape))) continue
      entered.add(shape)
      const trail = [...ancestors, shape]
      for (const name of namesIn(shape)) fields.set(path + pointer([name]), name)
      for (const [name, field] of shape.properties ?? []) visit(field, path + pointer([name]), trail)
      for (const child of unnamedContents(shape)) if (child) visit(child, `${path}/*`, trail)
    }
  }

  visit(root, '', [])
  return Array.from(fields, ([path, name]) => ({ path, name }))
}

const unnamedContents = (shape: Shape) => [
  ...shape.prefixItems,
  shape.items,
  shape.unevaluatedItems,
  shape.contains?.shape,
  ...shape.patternProperties.map((each) => each.shape),
  shape.additionalProperties,
  shape.unevaluatedProperties,
]
