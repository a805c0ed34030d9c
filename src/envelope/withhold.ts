import { isJsonArray, isJsonObject, type Json } from './json.js'

type Span = readonly [start: number, end: number]
/** Gives the matches in the order of their starts. */
type Search = (text: string) => Span[]

// A model chooses both the inert texts and much of the result, so the search must not cost their product.
const FEW_SPELLINGS = 64
const FEW_CHARACTERS = 4_096
const PIECE_LENGTH = 48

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
  if (!texts.some((text) => text.length >= minLength)) return value
  const withhold = withholderOf(texts, placeholder, minLength)

  function rewrite(node: Json): Json {
    if (typeof node === 'string') return withhold(node)
    if (isJsonArray(node)) return Object.freeze(node.map(rewrite))
    if (!isJsonObject(node)) return node
    return Object.freeze(Object.fromEntries(Object.entries(node).map(([key, field]) => [rewrite(key), rewrite(field)])))
  }
  return rewrite(value) as T
}

/** As `withholdText`, prepared once for many strings. */
export function withholderOf(texts: readonly string[], placeholder: string, minLength: number) {
  const shortest = Math.max(minLength, 1)
  const spellings = [...new Set(texts.filter((text) => text.length >= shortest).flatMap(spellingsOf))]
  const isFew = spellings.length <= FEW_SPELLINGS && spellings.join('').length <= FEW_CHARACTERS
  const search = isFew ? searchEach(spellings) : searchOnce(spellings, Math.min(shortest, PIECE_LENGTH))
  return (text: string): string => replaceSpans(text, search(text), placeholder)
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

/** One search for each spelling, which is quickest while they are few and short. */
function searchEach(spellings: readonly string[]): Search {
  return (text) => {
    const spans: Span[] = []
    for (const spelling of spellings) {
      for (let at = text.indexOf(spelling); at !== -1; at = text.indexOf(spelling, at + spelling.length)) {
        spans.push([at, at + spelling.length])
      }
    }
    return spans.sort((a, b) => a[0] - b[0])
  }
}

/** One pass, however many and long the spellings are. A long one is sought as overlapping pieces, each on its own. */
function searchOnce(spellings: readonly string[], headLength: number): Search {
  const pieces = new Set<string>()
  const lengthsByHead = new Map<string, Set<number>>()
  for (const spelling of spellings) {
    for (let at = 0; at < spelling.length; at += PIECE_LENGTH - 1) {
      const piece = spelling.slice(0, at + PIECE_LENGTH).slice(-PIECE_LENGTH)
      const head = piece.slice(0, headLength)
      pieces.add(piece)
      lengthsByHead.set(head, (lengthsByHead.get(head) ?? new Set<number>()).add(piece.length))
    }
  }
  return (text) => {
    const spans: Span[] = []
    for (let at = 0; at < text.length; at++) {
      let end = at
      for (const length of lengthsByHead.get(text.slice(at, at + headLength)) ?? []) {
        if (at + length > end && at + length <= text.length && pieces.has(text.slice(at, at + length)))
          end = at + length
      }
      if (end > at) spans.push([at, end])
    }
    return spans
  }
}

/** Every match is found before any is replaced, so overlapping texts leave no remnant and the placeholder stays whole. */
function replaceSpans(text: string, spans: readonly Span[], placeholder: string): string {
  let result = ''
  let done = 0
  for (const [start, end] of spans) {
    if (start >= done) result += text.slice(done, start) + placeholder
    done = Math.max(done, end)
  }
  return result + text.slice(done)
}
