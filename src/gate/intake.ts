import { canonicalJson } from '../envelope/canonical.js'
import type { JsonObject } from '../envelope/json.js'
import { copyJson } from '../envelope/parse.js'
import { nameOf } from '../ledger/ids.js'
import type { Key, Print } from '../ledger/operation.js'
import type { Refusal } from '../tool/outcome.js'
import { type Call, omit, type Visit } from './call.js'
import { guarded } from './deadline.js'
import { isOpenTo, type Registered } from './registry.js'

/** Each is a row in an index and a line to wait in. */
const MAX_RESOURCES = 100

export const UNKNOWN_TOOL: Refusal = {
  code: 'unknown_tool',
  message: 'There is no such tool. Use one of the tools that you were given.',
}

export const mayUse = ({ actor, allowlist }: Pick<Visit, 'actor' | 'allowlist'>, tool: Registered): boolean =>
  (allowlist?.has(tool.definition.name) ?? true) && isOpenTo(tool, actor)

/** Hidden and missing tools get the same answer. */
export function findTool(visit: Visit, name: string): Registered | undefined {
  const tool = visit.context.registry.byName.get(name)
  return tool && mayUse(visit, tool) ? tool : undefined
}

/** Fills in the bound fields, applies the schema, and names the call's resources and key. */
export function validate(visit: Visit, tool: Registered, sent: JsonObject): Promise<Call | Refusal> {
  return guarded(visit, tool, async () => {
    const { actor, context } = visit
    const { conversationId } = visit.resumes ?? visit
    const values: [string, unknown][] = []
    for (const [field, hook] of Object.entries(tool.definition.bind ?? {})) {
      values.push([field, await hook?.({ actor, conversationId })])
    }
    const bound = values.length > 0 ? (copyJson(Object.fromEntries(values), context.limits) as JsonObject) : undefined

    const validated = await tool.input.validate(sent, bound ?? {}, context.limits)
    if (!validated.ok) {
      const message = 'The arguments do not fit the schema. Correct the listed issues and call again.'
      return { code: 'invalid_arguments', message, issues: validated.issues }
    }

    const args = validated.value
    const decidingArgs = omit(args, tool.definition.inert)
    const resources = await resourcesOf(visit, tool, decidingArgs)
    const explicitKey = visit.idempotencyKey ?? (await operationKeyOf(visit, tool, decidingArgs))
    let known: Key | undefined
    const key = () => {
      known ??= keyOf(visit, tool, bound ? { ...sent, ...bound } : sent, args, explicitKey)
      return known
    }
    return { visit, tool, sent, args, decidingArgs, resources, explicitKey, key }
  })
}

export async function resourcesOf({ actor }: Visit, tool: Registered, args: JsonObject): Promise<readonly string[]> {
  if (!tool.definition.resource) return []
  const named = [await tool.definition.resource({ args, actor })].flat()
  if (!named.every((resource) => typeof resource === 'string' && resource) || named.length > MAX_RESOURCES) {
    throw new TypeError(`\`resource\` must give text, or a list of at most ${MAX_RESOURCES} texts.`)
  }
  return Object.freeze([...new Set(named)].sort())
}

async function operationKeyOf({ actor }: Visit, tool: Registered, args: JsonObject): Promise<string | undefined> {
  if (!tool.definition.operationKey) return undefined
  const key = await tool.definition.operationKey({ args, actor })
  if (typeof key !== 'string' || !key) throw new TypeError('`operationKey` must give text.')
  return key
}

function keyOf(visit: Visit, tool: Registered, sent: JsonObject, run: JsonObject, explicitKey?: string): Key {
  const { service } = visit.context.options
  const { name, inert } = tool.definition
  const printOf = (text: string) => nameOf(service, visit.actor.id, name, text)
  // Most schemas change nothing, and the native text shows that far sooner than the canonical one.
  const readings = sent === run || JSON.stringify(sent) === JSON.stringify(run) ? [run] : [sent, run]
  const byText = new Map(readings.map((args) => [canonicalJson(args), args]))
  const prints = [...byText].map(([text, args]): Print => {
    const whole = printOf(text)
    return { whole, core: inert?.length ? printOf(canonicalJson(omit(args, inert))) : whole }
  })
  const earlier = visit.resumes ?? visit.repeats
  return { explicit: earlier ? earlier.key.explicit : explicitKey && nameOf(service, name, explicitKey), prints }
}
