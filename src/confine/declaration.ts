import { CallsealError, type ErrorCode } from '../tool/errors.js'
import { quote } from './refusal.js'

export const invalidTool = (message: string): CallsealError => new CallsealError('invalid_tool', message)

/** A misspelt key would silently leave a limit at its default. */
export function checkKeys(value: unknown, what: string, known: readonly string[], code: ErrorCode = 'invalid_tool') {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw new CallsealError(code, `${what} must be an object. Its keys are ${known.join(', ')}.`)
  }
  const stray = Object.keys(value).find((key) => !known.includes(key))
  if (stray === undefined) return
  throw new CallsealError(code, `${what} has no key ${quote(stray)}. Its keys are ${known.join(', ')}.`)
}

// A timer set for longer fires at once.
const largestCap = 2 ** 31 - 1

export function checkCap(value: number, what: string, least = 1, code: ErrorCode = 'invalid_tool'): number {
  if (Number.isInteger(value) && value >= least && value <= largestCap) return value
  throw new CallsealError(code, `${what} must be a whole number from ${least} to ${largestCap}.`)
}

export function checkTexts(value: unknown, what: string, example: string): readonly string[] {
  if (Array.isArray(value) && value.length > 0 && value.every((item) => typeof item === 'string')) return value
  throw invalidTool(`${what} must be a list of one or more strings, such as ['${example}'].`)
}
