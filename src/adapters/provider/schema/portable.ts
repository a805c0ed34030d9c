import { descendants, type Node, only } from './node.js'
import { perTool } from './per-tool.js'
import { type KeywordRule, plainRoot, restrict } from './restrict.js'
import { isPortablePattern } from './strict.js'

/** Under these, a subschema that lost its pattern would match more, and so refuse more. They go whole. */
const TESTS = ['not', 'if', 'oneOf']

const hasPortablePattern = (node: Node) => isPortablePattern(node.pattern)

const accepts: KeywordRule = (keyword, node) => {
  if (TESTS.includes(keyword)) return descendants(only(node, [keyword])).every(hasPortablePattern)
  return keyword !== 'pattern' || hasPortablePattern(node)
}

/** For OpenAI's non-strict tools, and for a framework on any provider: drops only what fails a whole request. */
export const portableSchema = perTool((given) => restrict(plainRoot(given), accepts))
