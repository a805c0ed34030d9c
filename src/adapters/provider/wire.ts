import { kindOf } from '../../envelope/json.js'
import { CallsealError } from '../../tool/errors.js'

export type Fields = Record<string, unknown>

export const malformed = (problem: string): CallsealError =>
  new CallsealError('malformed_response', `No call was run, because the model's response is malformed. ${problem}`)

const unexpected = (what: string, wanted: string, value: unknown) =>
  malformed(`Expected ${what} to be ${wanted}, but got ${kindOf(value)}.`)

export function fieldsOf(value: unknown, what: string): Fields {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw unexpected(what, 'an object', value)
  return value as Fields
}

export function listOf(value: unknown, what: string): Fields[] {
  if (!Array.isArray(value)) throw unexpected(what, 'an array', value)
  return value.map((item) => fieldsOf(item, `each item of ${what}`))
}

export function textOf(value: unknown, what: string): string {
  if (typeof value !== 'string') throw unexpected(what, 'a string', value)
  return value
}

/** Servers write a missing value as null, as empty text or not at all. */
export const optionalText = (value: unknown, what: string): string | undefined => textOf(value ?? '', what) || undefined

/** Choices and candidates are alternatives, so running the calls of several would do the work twice. */
export function soleAlternative(value: unknown, what: string): Fields | undefined {
  const alternatives = listOf(value, what)
  if (alternatives.length > 1) throw malformed(`It has several ${what}. Ask for one, or pass only the one to run.`)
  return alternatives[0]
}

/** A string here was encoded twice. Passed on as it is, the gate would read it as the arguments' raw text. */
export const parsedArguments = (value: unknown): unknown => (typeof value === 'string' ? JSON.stringify(value) : value)
