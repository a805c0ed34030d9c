import { isJsonArray, isJsonObject, type Json, type JsonObject } from '../../envelope/json.js'
import { parseArguments } from '../../envelope/parse.js'
import type { Restore } from '../provider/run.js'
import { alternativesOf, type Node } from '../provider/schema/node.js'
import { type StrictForm, strictForm } from './schema.js'

// Only a bound on the work done here. The gate applies its own limits to the result.
const LIMITS = { maxBytes: 2 ** 26, maxDepth: 256 }

/**
 * Leaves out the nulls that the strict form made the model write. The text is read by the gate's own parser, and text
 * that it faults goes on untouched, so a repeated key or a rounded number is still refused.
 */
export const dropAddedNulls: Restore = (tool, args) => {
  const form = strictForm(tool)
  if (!form?.nullMeansAbsent.size || (typeof args === 'string' && !args.includes('null'))) return args
  const parsed = parseArguments(args, LIMITS)
  return parsed.ok ? restore(parsed.value, [form.schema], form) : args
}

const fieldOf = ({ properties = {} }: Node, name: string) =>
  Object.hasOwn(properties, name) ? properties[name] : undefined

function restore(value: Json, given: readonly Node[], form: StrictForm): Json {
  if (typeof value !== 'object' || value === null) return value
  const nodes = alternativesOf(given, form.schema)
  if (isJsonArray(value)) {
    const items = nodes.map((node) => node.items).filter((node) => node !== undefined)
    return value.map((item) => restore(item, items, form))
  }
  if (!isJsonObject(value)) return value

  const objects = nodes.filter((node) => node.properties)
  const matching = objects.filter((node) => matches(node, value, form))
  // With no match the call will be refused, and its issues should not blame nulls that we asked for.
  const candidates = matching.length > 0 ? matching : objects
  const kept = Object.entries(value).flatMap(([name, field]) => {
    const declared = candidates.map((node) => fieldOf(node, name)).filter((node) => node !== undefined)
    const isAbsent = field === null && declared.length > 0 && declared.every((node) => form.nullMeansAbsent.has(node))
    return isAbsent ? [] : [[name, restore(field, declared, form)]]
  })
  return Object.fromEntries(kept)
}

/** Tells the branches of a union apart by their fields and tags. */
function matches(node: Node, value: JsonObject, { nullMeansAbsent }: StrictForm): boolean {
  const fits = ([name, field]: [string, Node]) =>
    Object.hasOwn(value, name) ? (field.enum?.includes(value[name] as Json) ?? true) : nullMeansAbsent.has(field)
  return Object.keys(value).every((name) => fieldOf(node, name)) && Object.entries(node.properties ?? {}).every(fits)
}
