import { flatten } from './flatten.js'
import { ANNOTATIONS, demote, mapChildren, type Node, noted, typesOf, without } from './node.js'

/** Whether a provider accepts this keyword of this node. */
export type KeywordRule = (keyword: string, node: Node) => boolean

/** The schema with only the keywords that a provider accepts. The rest are said in descriptions. */
export function restrict(given: Node, accepts: KeywordRule): Node {
  let node = given
  if (node.oneOf && !node.anyOf && !accepts('oneOf', node)) {
    node = noted({ ...without(node, ['oneOf']), anyOf: node.oneOf }, 'Only one alternative may match.')
  }
  const refused = Object.keys(node).filter((keyword) => !accepts(keyword, node))
  // Left alone, `additionalProperties` would apply to the fields that the patterns allowed.
  if (refused.includes('patternProperties')) refused.push('additionalProperties')
  node = mapChildren(demote(node, refused), (child) => restrict(child, accepts))

  if (typesOf(node).includes('array')) node.items ??= {}
  // Providers allow nothing beside a reference.
  const { $ref, ...siblings } = node
  if ($ref === undefined || Object.keys(siblings).length === 0) return node
  return siblings.anyOf ? demote(node, ['$ref']) : { ...siblings, anyOf: [{ $ref }] }
}

/** Every provider wants a plain object at the root, strict or not. */
export function plainRoot(root: Node): Node {
  const flat = demote(flatten(root, root), ['not', 'enum'])
  return { ...without(flat, ANNOTATIONS.slice(2)), type: 'object' }
}

/** Declares top-level fields whose names a provider refuses by pattern instead, so that no argument is renamed. */
export function withAcceptedNames(root: Node, accepted: RegExp): Node {
  const fields = Object.entries(root.properties ?? {})
  const odd = fields.filter(([name]) => !accepted.test(name))
  if (odd.length === 0) return root
  const byPattern = odd.map(([name, field]) => [`^${name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`, field])
  return {
    ...noted(root, `It also takes ${odd.map(([name]) => JSON.stringify(name)).join(', ')}.`),
    properties: Object.fromEntries(fields.filter(([name]) => accepted.test(name))),
    patternProperties: { ...(root.patternProperties as object), ...Object.fromEntries(byPattern) },
  }
}
