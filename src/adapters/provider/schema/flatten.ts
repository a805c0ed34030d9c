import { isDeepStrictEqual } from 'node:util'
import { closure, demote, type Node, targetOf } from './node.js'

const BRANCHING = ['anyOf', 'oneOf', 'allOf', 'if', 'then', 'else', 'dependentSchemas']

export const hasBranches = (node: Node): boolean => BRANCHING.some((keyword) => keyword in node)

/** One plain object that offers the fields of all its branches. The branches themselves move to its description. */
export function flatten(node: Node, root: Node): Node {
  const branches = closure([node], (each) => [
    targetOf(each, root),
    ...([each.anyOf, each.oneOf, each.allOf, each.if, each.then, each.else].flat() as (Node | undefined)[]),
    ...Object.values((each.dependentSchemas ?? {}) as Record<string, Node>),
  ]).slice(1)

  const versions = new Map<string, Node[]>()
  for (const [name, field] of branches.flatMap((branch) => Object.entries(branch.properties ?? {}))) {
    if (Object.hasOwn(node.properties ?? {}, name)) continue
    const known = versions.get(name) ?? []
    if (!known.some((each) => isDeepStrictEqual(each, field))) versions.set(name, [...known, field])
  }

  const flat = demote(node, BRANCHING)
  const added = [...versions].map(([name, fields]) => [name, fields.length > 1 ? { anyOf: fields } : fields[0]])
  const isOpen = branches.some((branch) => branch.additionalProperties || branch.patternProperties)
  return {
    ...flat,
    ...(added.length > 0 && { properties: { ...node.properties, ...Object.fromEntries(added) } }),
    ...(isOpen && { additionalProperties: node.additionalProperties ?? {} }),
  }
}
