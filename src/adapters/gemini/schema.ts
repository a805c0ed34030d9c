import type { SchemaForms } from '../provider/declare.js'
import { flatten, hasBranches } from '../provider/schema/flatten.js'
import { childrenOf, closure, isRecursive, mapChildren, type Node } from '../provider/schema/node.js'
import { perTool } from '../provider/schema/per-tool.js'
import { type KeywordRule, plainRoot, restrict, withAcceptedNames } from '../provider/schema/restrict.js'

const FIELD_NAME = /^[A-Za-z_]\w{0,63}$/
const KEYWORDS = [
  ...['type', 'title', 'description', 'format', 'minimum', 'maximum', 'anyOf', '$defs'],
  ...['items', 'prefixItems', 'minItems', 'maxItems', 'properties', 'additionalProperties'],
]

export const forms: SchemaForms = {
  loose: perTool((given) => {
    const root = showingEveryField(withAcceptedNames(plainRoot(given), FIELD_NAME), given)
    // A cycle may pass only through a field that is optional.
    const unavoidable = new Set(closure(Object.values(root.$defs ?? {}), requiredChildren))

    const accepts: KeywordRule = (keyword, node) => {
      if (keyword === '$ref') return !(unavoidable.has(node) && isRecursive(node, root))
      if (keyword === 'enum') return Boolean(node.enum?.every((value) => /^(string|number)$/.test(typeof value)))
      if (keyword === 'required') return Boolean(node.required?.every((name) => node.properties?.[name]))
      return KEYWORDS.includes(keyword)
    }
    return restrict(root, accepts)
  }),
}

/** Fields that only a condition declares would leave with the condition. */
function showingEveryField(node: Node, root: Node): Node {
  const flat = node.properties && hasBranches(node) ? flatten(node, root) : node
  return mapChildren(flat, (child) => showingEveryField(child, root))
}

function requiredChildren(node: Node): Node[] {
  const optional = Object.entries(node.properties ?? {}).filter(([name]) => !node.required?.includes(name))
  return childrenOf(node).filter((child) => !optional.some(([, field]) => field === child))
}
