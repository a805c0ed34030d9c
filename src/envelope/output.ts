import type { StandardSchemaV1 } from '@standard-schema/spec'
import { JsonFault } from './copy.js'
import { explain } from './explain.js'
import type { Issue, Json, JsonObject, SizeLimits } from './json.js'
import { accepts } from './judge.js'
import { libraryOf, loadSchema } from './library.js'
import { libraryIssues } from './library-issues.js'
import type { Schema, SchemaOptions } from './schema.js'
import type { Shape } from './shape.js'
import { trim } from './trim.js'

export type Accepted = { ok: true; value: Json } | { ok: false; reason: string }

export interface OutputSchema {
  /** The JSON Schema as written, or as the library exports its output side. */
  readonly declared: JsonObject
  readonly warnings: readonly string[]
  /** Drops a result's undeclared fields, then validates and caps the rest. It never throws, and quotes no value. */
  accept(result: unknown, limits: SizeLimits): Accepted | Promise<Accepted>
}

const shared = new WeakMap<object, OutputSchema>()

/** Compiles a constant schema once for all the tools that are given it, which may be thousands. */
export function shareOutput(schema: JsonObject): JsonObject {
  shared.set(schema, compileOutput(schema))
  return schema
}

/**
 * Prepares a tool's output schema. With a library's schema, a result is what the schema takes in, and the accepted
 * value is what it gives out.
 * @throws SchemaError if it cannot be enforced.
 */
export function compileOutput(schema: Schema, options: SchemaOptions = {}): OutputSchema {
  const known = shared.get(schema)
  if (known) return known
  const { declared, root, warnings } = loadSchema(schema, 'output', options)
  const library = libraryOf(schema)
  const inputRoot = library ? loadSchema(schema, 'input', options).root : root

  function accept(result: unknown, limits: SizeLimits): Accepted | Promise<Accepted> {
    try {
      const given = trimAndCheck(inputRoot, result, limits)
      if (!given.ok || !library) return given
      const finish = (outcome: StandardSchemaV1.Result<unknown>) =>
        outcome.issues
          ? refuse(libraryIssues(outcome.issues, given.value, declared))
          : trimAndCheck(root, outcome.value, limits)
      const outcome = library.validate(given.value)
      return 'then' in outcome ? outcome.then(finish).catch(unreadable) : finish(outcome)
    } catch (error) {
      return unreadable(error)
    }
  }

  return { declared, warnings, accept }
}

function trimAndCheck(root: Shape, result: unknown, limits: SizeLimits): Accepted {
  const value = trim(root, result ?? null, limits)
  return accepts(root, value) ? { ok: true, value } : refuse(explain(root, value, []))
}

function refuse(issues: readonly Issue[]): Accepted {
  const faults = issues.slice(0, 3).map(({ path, message }) => (path ? `${path}: ${message}` : message))
  return { ok: false, reason: faults.join(' ') }
}

/** The text of any other error is the tool's own, and may hold anything. */
const unreadable = (error: unknown): Accepted => ({
  ok: false,
  reason: error instanceof JsonFault ? error.message : 'A getter, toJSON method or refinement threw an error.',
})
