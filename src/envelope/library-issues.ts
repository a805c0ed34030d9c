import type { StandardSchemaV1 } from '@standard-schema/spec'
import { type Issue, type Json, type JsonObject, MAX_ISSUES, pointer, shorten } from './json.js'
import { stringsIn } from './withhold.js'

/** How valibot and arktype append the value to their own messages. */
const RECEIVED = /^(Invalid [\w -]+): Received .*$|(?: but received | \(was ).*$/s

/**
 * A library's issues in our form. Its messages, and those of an author's refinements, may quote what was sent, so
 * that is taken out. Words that the schema itself spells, such as enum values, stay.
 */
export function libraryIssues(issues: readonly StandardSchemaV1.Issue[], sent: Json, declared: JsonObject): Issue[] {
  const spelt = new Set(stringsIn(declared))
  const texts = stringsIn(sent).filter((text) => text.length >= 4)
  const found = Array.from(issues)
    .slice(0, MAX_ISSUES)
    .map((issue) => {
      const path = Array.from(issue.path ?? [], (step) => String(typeof step === 'object' ? step.key : step))
      const own = path.reduce<Json | undefined>((value, key) => (value as JsonObject | undefined)?.[key], sent)
      const values = [...texts, ...scalarsIn(own)].filter((text) => text !== '' && !spelt.has(text))
      return {
        path: pointer(path),
        message: shorten(withoutValues(issue.message.replace(RECEIVED, '$1'), values), 400),
      }
    })
  return found.length > 0 ? found : [{ path: '', message: 'Expected a value that fits the schema.' }]
}

function scalarsIn(value: Json | undefined): string[] {
  if (typeof value === 'string' || typeof value === 'number') return [String(value)]
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(scalarsIn) : []
}

function withoutValues(message: string, values: readonly string[]): string {
  const spellings = values.flatMap((value) => [value, JSON.stringify(value).slice(1, -1)])
  let rest = message
  for (const value of [...new Set(spellings)].sort((a, b) => b.length - a.length)) {
    if (!rest.includes(value)) continue
    // A short value counts only as a whole word: 10 is not quoted by "at most 100".
    const word = () => new RegExp(`(?<!\\w)${value.replace(/\W/g, '\\$&')}(?!\\w)`, 'g')
    rest = rest.replaceAll(value.length < 8 ? word() : value, '…')
  }
  return rest
}
