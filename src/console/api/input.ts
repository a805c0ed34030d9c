import type { Context } from 'hono'
import type { z } from 'zod'
import { parseArguments } from '../../envelope/parse.js'
import { badRequest } from '../problem.js'

/** Room for a settled output of the gate's default size. */
export const BODY_LIMITS = { maxBytes: 2 ** 20 + 2 ** 14, maxDepth: 33 }

function checked<Value>(schema: z.ZodType<Value>, given: unknown): Value {
  const result = schema.safeParse(given)
  if (result.success) return result.data
  const problems = result.error.issues.map(({ path, message }) => [...path, message].join(': '))
  throw badRequest(problems.join('; '))
}

/** Read like a call's arguments, so that a duplicate key or a rounded number in an output is refused. */
export async function bodyOf<Value>(c: Context, schema: z.ZodType<Value>): Promise<Value> {
  const parsed = parseArguments(await c.req.text(), BODY_LIMITS)
  if (!parsed.ok) throw badRequest(parsed.message.replace('The arguments', 'The request'))
  return checked(schema, parsed.value)
}

/** An empty parameter is an empty form field, and filters nothing. */
export const queryOf = <Value>(c: Context, schema: z.ZodType<Value>): Value =>
  checked(schema, Object.fromEntries(Object.entries(c.req.query()).filter(([, value]) => value !== '')))
