import { type Fields, fieldsOf, listOf, malformed, optionalText, soleAlternative, textOf } from '../provider/wire.js'

/** A forced tool choice ends with `stop`. */
export const FINISHED = ['tool_calls', 'stop']

interface Draft {
  readonly index: unknown
  id?: string
  name?: string
  text: string
  /** The server's other fields, such as a thought signature that it wants back. */
  others: Fields
}

export async function assembleCompletion(chunks: AsyncIterable<Fields>, onText: (text: string) => void) {
  const message = new Map<string, unknown>()
  const drafts: Draft[] = []
  let finishReason: string | undefined

  for await (const chunk of chunks) {
    // The last chunk may hold only `usage`.
    const choice = soleAlternative(chunk.choices ?? (chunk.usage ? [] : undefined), '`choices`')
    if (!choice) continue
    if (choice.index) throw malformed('It has several `choices`. Ask for one.')
    const { tool_calls, role: _, ...delta } = fieldsOf(choice.delta ?? {}, '`delta`')
    // Reasoning arrives in fields of the server's own naming, and some servers want it back.
    for (const [key, part] of Object.entries(delta)) message.set(key, joined(message.get(key), part))
    if (typeof delta.content === 'string') onText(delta.content)
    for (const call of listOf(tool_calls ?? [], '`tool_calls`')) addDelta(drafts, call)
    // A cut-off stands wherever it comes: some servers end each call, and some proxies add a `stop` of their own.
    const reason = optionalText(choice.finish_reason, '`finish_reason`')
    if (!finishReason || (reason && !FINISHED.includes(reason))) finishReason = reason
  }

  const calls = drafts.map(({ id, name, text, others }) =>
    others.type === 'custom'
      ? { ...others, id, custom: { name, input: text } }
      : { ...others, id, function: { name, arguments: text } },
  )
  return { choices: [{ message: { ...Object.fromEntries(message), tool_calls: calls }, finish_reason: finishReason }] }
}

function joined(held: unknown, part: unknown): unknown {
  if (typeof held === 'string' && typeof part === 'string') return held + part
  return Array.isArray(held) && Array.isArray(part) ? [...held, ...part] : (part ?? held ?? null)
}

function addDelta(drafts: Draft[], { index, id: givenId, function: fn, custom, ...others }: Fields): void {
  const body = fieldsOf(fn ?? custom ?? {}, "a tool call's function")
  const id = optionalText(givenId, "a tool call's id")
  const name = optionalText(body.name, "a tool call's name")
  const text = textOf(body.arguments ?? body.input ?? '', "a tool call's streamed arguments")

  // Compatible servers repeat or omit the index, so a new id starts a new call whatever its index.
  let draft = drafts.findLast((each) => (index == null || each.index === index) && (!id || !each.id || each.id === id))
  if (!draft || (name && startsAnother(draft, name, text))) {
    draft = { index, text: '', others: {} }
    drafts.push(draft)
  }
  draft.id ??= id
  draft.name ??= name
  draft.text += text
  draft.others = { ...others, ...draft.others }
}

/** Some servers repeat the name with every fragment. Others send whole calls that only their names set apart. */
function startsAnother(draft: Draft, name: string, text: string): boolean {
  if (draft.name !== name) return draft.name !== undefined
  if (!text.startsWith('{') || !draft.text.endsWith('}')) return false
  try {
    JSON.parse(draft.text)
    return true
  } catch {
    return false
  }
}
