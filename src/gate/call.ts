import type { JsonObject } from '../envelope/json.js'
import type { Key, Operation } from '../ledger/operation.js'
import type { Actor } from '../tool/actor.js'
import type { Outcome, Refusal } from '../tool/outcome.js'
import type { Context } from './context.js'
import type { Registered } from './registry.js'

/** Who is calling and how, all from trusted context. */
export interface Visit {
  readonly context: Context
  readonly actor: Actor
  readonly conversationId: string | undefined
  /** As `conversationName` gives it. */
  readonly conversation: string
  readonly allowlist: ReadonlySet<string> | undefined
  readonly traceId: string
  /** False when the gate acts alone, so that the outcome reaches no model. */
  readonly hasCaller: boolean
  readonly signal?: AbortSignal
  readonly callId?: string
  readonly idempotencyKey?: string
  /** The operation that is being resumed. */
  readonly resumes?: Operation
  /** The operation that is being asked for again on purpose. */
  readonly repeats?: Operation
  /** The values of the credentials handed out so far, to be kept out of every text. */
  readonly secrets: string[]
}

/** A call that has passed the schema. Only `intake.ts` makes one. */
export interface Call {
  readonly visit: Visit
  readonly tool: Registered
  /** The arguments as the model sent them. */
  readonly sent: JsonObject
  /** The arguments that are hashed, shown and run. */
  readonly args: JsonObject
  /** `args` without the inert fields. */
  readonly decidingArgs: JsonObject
  readonly resources: readonly string[]
  readonly explicitKey: string | undefined
  /** Computed on first use, since a plain read needs none. */
  key(): Key
}

/** An outcome whose record is in the same commit, and the operation that it reports. */
export interface Answer {
  readonly next: 'answer'
  readonly outcome: Outcome
  readonly operation?: Operation
}

export const isRefusal = (value: object): value is Refusal => 'code' in value

export function omit(args: JsonObject, fields: readonly string[] = []): JsonObject {
  if (fields.length === 0) return args
  return Object.freeze(Object.fromEntries(Object.entries(args).filter(([name]) => !fields.includes(name))))
}
