import type { Json } from '../envelope/json.js'
import { stringsIn, withholdText } from '../envelope/withhold.js'
import type { Call } from './call.js'
import { withoutSecrets } from './redact.js'

const ECHO = '[inert text withheld]'
/** Shorter inert text is withheld only where it is a whole value, since it would match inside other words. */
const MIN_ECHO_LENGTH = 8

type Subject = Pick<Call, 'visit' | 'tool' | 'args' | 'decidingArgs'>

/** Trims and checks a result. `output` is absent, and `fault` says why, if it may not be shown. */
export async function acceptOutput(call: Subject, result: unknown): Promise<{ output?: Json; fault?: string }> {
  const { maxOutputBytes: maxBytes, maxDepth } = call.visit.context.limits
  const accepted = await call.tool.output.accept(result, { maxBytes, maxDepth })
  return accepted.ok ? { output: forModel(call, accepted.value) } : { fault: accepted.reason }
}

/** Without credentials, and without any inert text that the tool echoed. */
export function forModel<Value extends Json>(call: Subject, value: Value): Value {
  const shown = withoutSecrets(call.visit, value)
  const { inert } = call.tool.definition
  if (!inert?.length) return shown

  // Otherwise a note could blank out an id or a status that the result needs.
  const ordinary = new Set([...stringsIn(call.decidingArgs), ...stringsIn(call.tool.output.declared)])
  const texts = inert
    .flatMap((field) => stringsIn(call.args[field] ?? null))
    .filter((text) => text && !ordinary.has(text))
  const withheld = withholdText(shown, texts, ECHO, MIN_ECHO_LENGTH)
  const short = new Set(texts.filter((text) => text.length < MIN_ECHO_LENGTH))
  if (short.size === 0 || !stringsIn(withheld).some((text) => short.has(text))) return withheld
  return JSON.parse(JSON.stringify(withheld), (_, node) => (short.has(node) ? ECHO : Object.freeze(node)))
}
