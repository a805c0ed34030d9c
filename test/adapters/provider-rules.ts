// Each provider's published limits on a declaration, written apart from the code that exports schemas.

import { isDeepStrictEqual } from 'node:util'
import { Ajv2020 } from 'ajv/dist/2020.js'
import type { Caller } from 'callseal'
import { messages } from 'callseal/anthropic'
import { generateContent } from 'callseal/gemini'
import { chat } from 'callseal/openai'
import { forEachJSONSchemaChild, toStrictJsonSchema } from 'openai/lib/transform'

type Schema = ReturnType<typeof JSON.parse>
export interface Declared {
  readonly name: string
  readonly description: string
  readonly parameters: Schema
  readonly strict: boolean
}

export const exporters = {
  openai: (caller: Caller, strict: boolean): Declared[] => chat.tools(caller, { strict }).map((tool) => tool.function),
  anthropic: (caller: Caller, strict: boolean): Declared[] =>
    messages.tools(caller, { strict }).map((tool) => ({ ...tool, parameters: tool.input_schema })),
  gemini: (caller: Caller): Declared[] =>
    generateContent
      .tools(caller)
      .flatMap((tool) => tool.functionDeclarations)
      .map((tool) => ({ ...tool, parameters: tool.parametersJsonSchema, strict: false })),
}

const COMMON = 'type title description properties required additionalProperties items enum anyOf $ref $defs format'
const KEYWORDS = {
  openai: `${COMMON} pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems`.split(' '),
  anthropic: `${COMMON} pattern default minItems`.split(' '),
  gemini: `${COMMON} minimum maximum minItems maxItems prefixItems`.split(' '),
}
const FORMATS = /^(date-time|time|date|duration|email|hostname|ipv4|ipv6|uuid)$/
const FIELD_NAMES = { openai: /^/, anthropic: /^[a-zA-Z0-9_.-]{1,64}$/, gemini: /^[a-zA-Z_][a-zA-Z0-9_]{0,63}$/ }

export const ajv = new Ajv2020({ strict: false, validateFormats: false, unicodeRegExp: false })

function nodesIn(schema: Schema): Schema[] {
  const nodes = [schema]
  for (const node of nodes) forEachJSONSchemaChild(node, [], (child) => typeof child === 'object' && nodes.push(child))
  return nodes
}

/** The rules that a declaration breaks. */
export function brokenRules(provider: keyof typeof exporters, { name, parameters: root, strict }: Declared): string[] {
  const broken: string[] = []
  const rule = (what: string, holds: unknown) => holds || broken.push(what)
  rule('a portable name', /^[A-Za-z_][\w-]{0,63}$/.test(name))
  rule('valid JSON Schema 2020-12', ajv.validateSchema(root))
  rule('a plain object at the root', root.type === 'object' && !(root.anyOf ?? root.oneOf ?? root.allOf ?? root.not))
  for (const field of Object.keys(root.properties)) rule(`the field name ${field}`, FIELD_NAMES[provider].test(field))

  for (const node of nodesIn(root)) {
    if (node.$ref) rule('a lone, local $ref', Object.keys(node).length === 1 && root.$defs?.[node.$ref.slice(8)])
    if ([node.type].flat().includes('array')) rule('items on an array', node.items)
    if (provider === 'openai' || strict) rule('no lookaround', !/\(\?<?[=!]/.test(node.pattern ?? ''))
    if (!strict && provider !== 'gemini') continue
    for (const keyword of Object.keys(node)) rule(`the keyword ${keyword}`, KEYWORDS[provider].includes(keyword))
    if (!strict) continue
    rule('a type or alternatives, not both', [node.type, node.anyOf, node.$ref].filter(Boolean).length === 1)
    if ([node.type].flat().includes('object')) rule('a closed object', node.additionalProperties === false)
    if (node.format)
      rule('a known format', FORMATS.test(node.format) || `${provider} ${node.format}` === 'anthropic uri')
    if (provider === 'anthropic') rule('minItems of 0 or 1', (node.minItems ?? 0) <= 1)
  }
  // The SDK throws on what strict mode refuses, and changes what is not yet strict.
  if (provider === 'openai' && strict) rule("the SDK's strict form", isDeepStrictEqual(toStrictJsonSchema(root), root))
  return broken
}
