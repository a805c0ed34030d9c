import { JsonFault, tooDeep } from './copy.js'
import type { SizeLimits } from './json.js'
import { INEXACT_NUMBER, keepsItsValue } from './numbers.js'

const NUMBER = /-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/y

const cutOff = () =>
  new JsonFault('not_json', [], 'The JSON is cut off before its end. Send the whole call again, shorter if need be.')

export const notJsonText = () =>
  new JsonFault(
    'not_json',
    [],
    'Expected valid JSON: double quotes, escaped line breaks, no comments or trailing commas.',
  )

/**
 * Throws for what `JSON.parse` would hide or could not explain: a repeated key, a number that loses its value, deep
 * nesting, a cut-off end, trailing text. The grammar is left to `JSON.parse`. The text must open with `{`.
 */
export function scanObjectText(text: string, limits: SizeLimits): void {
  const path: (string | number)[] = []
  const keysSeen: (Set<string> | undefined)[] = []
  let expectsKey = false

  for (let at = 0; at < text.length; at++) {
    const char = text[at] as string
    const top = path.length - 1
    if (char === '"') {
      const end = closingQuote(text, at)
      const seen = keysSeen[top]
      if (expectsKey && seen) {
        const key = readKey(text, at, end)
        path[top] = key
        if (seen.has(key)) throw new JsonFault('not_json', path, 'This key is given twice. Expected each key once.')
        seen.add(key)
      }
      expectsKey = false
      at = end
    } else if (char === '{' || char === '[') {
      if (path.length >= limits.maxDepth) throw tooDeep(limits, path)
      expectsKey = char === '{'
      path.push(0)
      keysSeen.push(expectsKey ? new Set() : undefined)
    } else if (char === ',') {
      expectsKey = keysSeen[top] !== undefined
      if (!expectsKey) path[top] = (path[top] as number) + 1
    } else if (char === '}' || char === ']') {
      path.pop()
      keysSeen.pop()
      if (path.length > 0) continue
      if (text.slice(at + 1).trim() === '') return
      throw new JsonFault('not_json', [], 'More text follows the object. Expected one JSON object for each call.')
    } else if (char === '-' || (char >= '0' && char <= '9')) {
      NUMBER.lastIndex = at
      if (!NUMBER.test(text)) continue
      const end = NUMBER.lastIndex
      if (!keepsItsValue(text.slice(at, end))) throw new JsonFault('inexact', path, INEXACT_NUMBER)
      at = end - 1
    }
  }
  throw cutOff()
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0
    while (text[at - 1 - backslashes] === '\\') backslashes++
    if (backslashes % 2 === 0) return at
  }
  throw cutOff()
}

function readKey(text: string, opening: number, closing: number): string {
  const key = text.slice(opening + 1, closing)
  return key.includes('\\') ? JSON.parse(`"${key}"`) : key
}
