import { expect } from 'vitest'
import { compileInput } from '../../src/envelope/input.js'
import { parseArguments } from '../../src/envelope/parse.js'

export const limits = { maxBytes: 1024 * 1024, maxDepth: 32 }

export const objectOf = (properties, rest = {}) => ({ type: 'object', properties, ...rest })

/** Parses and validates arguments, as the gate does. */
export function send(schema, args, boundValues = {}) {
  const parsed = parseArguments(args, limits)
  if (!parsed.ok) throw new Error(parsed.message)
  return compileInput(schema, { bound: Object.keys(boundValues) }).validate(parsed.value, boundValues, limits)
}

/** The messages of a refusal, by path. */
export function issuesOf(result) {
  expect(result.ok).toBe(false)
  return Object.fromEntries(result.issues.map(({ path, message }) => [path, message]))
}

export const faultyPaths = (schema, args) => Object.keys(issuesOf(send(schema, args)))
