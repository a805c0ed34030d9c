import { Copier, JsonFault, tooManyBytes } from './copy.js'
import { type Issue, isJsonObject, type Json, type JsonObject, kindOf, type SizeLimits } from './json.js'
import { notJsonText, scanObjectText } from './scan.js'

export type Parsed =
  | { ok: true; value: JsonObject }
  | { ok: false; code: 'malformed_arguments' | 'too_large' | 'invalid_arguments'; message: string; issues: Issue[] }

const CODES = { not_json: 'malformed_arguments', too_large: 'too_large', inexact: 'invalid_arguments' } as const

/**
 * Reads a call's arguments (JSON text, a parsed value, or nothing) once, into a frozen copy.
 * It repairs nothing, never throws, and never quotes a value.
 */
export function parseArguments(raw: unknown, limits: SizeLimits): Parsed {
  try {
    const value = typeof raw === 'string' ? parseText(raw, limits) : raw === undefined ? {} : raw
    if (!isJsonObject(value)) throw notAnObject(value)
    return { ok: true, value: new Copier('model', limits).copy(value) as JsonObject }
  } catch (error) {
    const { kind, path, problem, message } = error instanceof JsonFault ? error : notJsonText()
    return {
      ok: false,
      code: CODES[kind],
      message: `The arguments could not be read. ${message}`,
      issues: [{ path, message: problem }],
    }
  }
}

/**
 * A frozen plain copy of the program's own data. It skips undefined properties and honours `toJSON`.
 * @throws an error that names the path of a value that is not JSON, or the limit that was passed.
 */
export const copyJson = (value: unknown, limits: SizeLimits): Json => new Copier('program', limits).copy(value)

function parseText(text: string, limits: SizeLimits): unknown {
  if (text.length > limits.maxBytes || Buffer.byteLength(text) > limits.maxBytes) throw tooManyBytes(limits)
  const start = text.trimStart()[0]
  if (start === undefined) return {}
  if (start === '[') throw notAnObject([])
  if (start === '{') scanObjectText(text, limits)
  return JSON.parse(text)
}

function notAnObject(value: unknown): JsonFault {
  const hint = typeof value === 'string' ? ' Send the object itself, not encoded a second time.' : ''
  return new JsonFault('not_json', [], `Expected a JSON object, but got ${kindOf(value)}.${hint}`)
}
