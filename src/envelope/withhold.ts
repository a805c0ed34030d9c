import { isJsonArray, isJsonObject, type Json } from './json.js'

/**
 * A frozen copy in which each of the texts, as it is, JSON-escaped or URL-encoded, is replaced in every string and key.
 * Texts shorter than `minLength` are ignored, since they would match by chance.
 */
export function withholdText<T extends Json>(
  value: T,
  texts: readonly string[],
  placeholder: string,
  minLength: number,
): T {
  const wanted = texts.filter((text) => text.length >= Math.max(minLength, 1))
  if (wanted.length === 0) return value
  const spellings = [...new Set(wanted.flatMap(spellingsOf))]

  function rewrite(node: Json): Json {
    if (typeof node === 'string') return replaceAll(node, spellings, placeholder)
    if (isJsonArray(node)) return Object.freeze(node.map(rewrite))
    if (!isJsonObject(node)) return node
    return Object.freeze(Object.fromEntries(Object.entries(node).map(([key, field]) => [rewrite(key), rewrite(field)])))
  }
  return rewrite(value) as T
}

/** Every string value, at any depth. Keys are not among them. */
export function stringsIn(value: Json): string[] {
  if (typeof value === 'string') return [value]
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(stringsIn) : []
}

function spellingsOf(text: string): string[] {
  const escaped = JSON.stringify(text).slice(1, -1)
  const asciiOnly = escaped.replace(
    /[\u0080-\uffff]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
  const wellFormed = text.replace(/\p{Surrogate}/gu, '\ufffd')
  const asFormValue = new URLSearchParams({ '': wellFormed }).toString().slice(1)
  return [text, escaped, asciiOnly, encodeURIComponent(wellFormed), encodeURI(wellFormed), asFormValue]
}

/** Finds every match before replacing any, so that overlapping texts leave no remnant and the placeholder stays whole. */
function replaceAll(text: string, spellings: readonly string[], placeholder: string): string {
  const spans: [start: number, end: number][] = []
  for (const spelling of spellings) {
    for (let at = text.indexOf(spelling); at !== -1; at = text.indexOf(spelling, at + spelling.length)) {
      spans.push([at, at + spelling.length])
    }
  }
  let result = ''
  let done = 0
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    if (start >= done) result += text.slice(done, start) + placeholder
    done = Math.max(done, end)
  }
  return result + text.slice(done)
}
