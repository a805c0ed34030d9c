import { requiredBy, tagsOf } from './branches.js'
import { FORMAT_EXAMPLES } from './formats.js'
import { type Json, shorten } from './json.js'
import { type Bounds, type Shape, withIncluded } from './shape.js'

const TYPE_WORDS: Record<string, string> = {
  integer: 'an integer',
  array: 'an array',
  object: 'an object',
  null: 'null',
}

const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? '' : 's'}`

const BOUND_WORDS: Record<keyof Bounds, (bound: number) => string> = {
  minimum: (bound) => `at least ${bound}`,
  exclusiveMinimum: (bound) => `above ${bound}`,
  maximum: (bound) => `at most ${bound}`,
  exclusiveMaximum: (bound) => `below ${bound}`,
  minLength: (bound) => `at least ${counted(bound, 'character')}`,
  maxLength: (bound) => `at most ${counted(bound, 'character')}`,
  minItems: (bound) => `at least ${counted(bound, 'item')}`,
  maxItems: (bound) => `at most ${counted(bound, 'item')}`,
  minProperties: (bound) => `at least ${counted(bound, 'field')}`,
  maxProperties: (bound) => `at most ${counted(bound, 'field')}`,
}

/** Joins as many words as fit in a line that a model will read, and counts the rest. */
export function listOf(words: readonly string[], separator = ', '): string {
  let length = 0
  const shown = words.slice(0, 100).filter((word, index) => {
    length += word.length + separator.length
    return index === 0 || length <= 600
  })
  return shown.join(separator) + (shown.length < words.length ? ` and ${words.length - shown.length} more` : '')
}

const quoted = (values: readonly Json[]) => values.map((value) => shorten(JSON.stringify(value), 100))

/** What a shape expects, in words that follow "Expected". It reads the schema only, so it cannot quote a value. */
export function describe(shape: Shape, hidden: readonly string[] = [], depth = 0): string {
  const shapes = withIncluded([shape])
  const values = shapes.find((each) => each.values)?.values
  if (shapes.some((each) => each.source === false) || values?.length === 0) return 'no value'
  if (values) return `${values.length > 1 ? 'one of ' : ''}${listOf(quoted(values))}`

  const types = shapes.find((each) => each.types)?.types
  const union = shapes.flatMap((each) => each.unions)[0]
  if (!types && union && depth < 2) return describeBranches(union.branches, hidden, depth + 1)
  const tags = tagsOf(shape)
  const fields = requiredBy(shape)
    .filter((name) => !hidden.includes(name))
    .map((name) => (tags.get(name)?.length === 1 ? `${name}: ${quoted(tags.get(name) ?? [])}` : name))
  const noun =
    types?.map((type) => TYPE_WORDS[type] ?? `a ${type}`).join(' or ') ?? (fields[0] ? 'an object' : 'a value')
  const details = [
    ...shapes.flatMap((each) => detailsOf(each, depth)),
    ...(fields[0] ? [`with ${listOf(fields)}`] : []),
  ]
  return details.length > 0 ? `${noun} (${details.join(', ')})` : noun
}

export const describeBranches = (branches: readonly Shape[], hidden: readonly string[], depth = 1): string =>
  listOf([...new Set(branches.map((branch) => describe(branch, hidden, depth)))], ' or ')

function detailsOf({ bounds, multipleOf, format, pattern, uniqueItems, contains }: Shape, depth: number): string[] {
  const details = Object.entries(bounds)
    // zod gives every integer these bounds, which the parser has already enforced.
    .filter(([, bound]) => Math.abs(bound) !== Number.MAX_SAFE_INTEGER)
    .map(([keyword, bound]) => BOUND_WORDS[keyword as keyof Bounds](bound))
  if (multipleOf) details.push(`a multiple of ${multipleOf}`)
  const example = format && FORMAT_EXAMPLES.get(format)
  if (format) details.push(`in ${format} format${example ? ` such as ${example}` : ''}`)
  if (pattern && !(format && pattern.length > 60)) details.push(`matching ${shorten(pattern, 200)}`)
  if (uniqueItems) details.push('no item repeated')
  if (contains && depth < 2) {
    const range = contains.max === Infinity ? `at least ${contains.min}` : `${contains.min} to ${contains.max}`
    details.push(`${range} of its items being ${describe(contains.shape, [], depth + 1)}`)
  }
  return details
}
