import { Environment, type ParseResult } from '@marcbachmann/cel-js'
import type { Json } from '../../envelope/json.js'
import { describeError } from '../../tool/errors.js'

const ARITHMETIC: Readonly<Record<string, (left: number, right: number) => number>> = {
  '+': (left, right) => left + right,
  '-': (left, right) => left - right,
  '*': (left, right) => left * right,
  '/': (left, right) => left / right,
  '%': (left, right) => left % right,
}

let environment: Environment | undefined

/** To CEL a JSON number is a double and `100` is an int, and it will not mix the two unless it is taught to. */
function createEnvironment(): Environment {
  const created = new Environment({
    unlistedVariablesAreDyn: true,
    homogeneousAggregateLiterals: false,
    enableOptionalTypes: true,
  })
  for (const [sign, apply] of Object.entries(ARITHMETIC)) {
    const pairs = [`double ${sign} int`, `int ${sign} double`, ...(sign === '%' ? ['double % double'] : [])]
    for (const pair of pairs) {
      created.registerOperator(`${pair}: double`, (left, right) => {
        const result = apply(Number(left), Number(right))
        // Every comparison with NaN is false, which would quietly skip a `deny` or an approval.
        if (!Number.isFinite(result)) throw new RangeError(`The result of ${sign} is not a number.`)
        return result
      })
    }
  }
  return created
}

export function parseCel(source: string): ParseResult {
  environment ??= createEnvironment()
  return environment.parse(source)
}

/** CEL's own message draws an arrow over several lines. */
export const summaryOf = (error: unknown): string => (error as { summary?: string }).summary ?? describeError(error)

/** A result of CEL as JSON. */
export function jsonOf(value: unknown): Json {
  if (typeof value === 'bigint' && Number.isSafeInteger(Number(value))) return Number(value)
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value
  if (typeof value === 'number' && Number.isFinite(value)) return value
  if (Array.isArray(value)) return value.map(jsonOf)
  if (value instanceof Date) return value.toISOString()
  if (typeof value === 'object' && [Object.prototype, null].includes(Object.getPrototypeOf(value))) {
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, jsonOf(field)]))
  }
  throw new TypeError('The result is not JSON.')
}
