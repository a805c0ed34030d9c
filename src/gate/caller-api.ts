import type { JsonObject } from '../envelope/json.js'
import type { Actor } from '../tool/actor.js'
import type { Tool } from '../tool/define-tool.js'
import type { Effect } from '../tool/definition.js'
import type { Outcome } from '../tool/outcome.js'

export interface CallerOptions {
  /** From the application's own sign-in, never from a model. */
  readonly actor: Actor
  /** Left out, the actor has one long conversation. */
  readonly conversationId?: string
  /** An allowlist of tool names. It can only narrow. */
  readonly tools?: readonly string[]
  /** A W3C trace id (32 hex digits) or a whole `traceparent` header, for this caller's records. */
  readonly traceId?: string
}

export interface AdvertisedTool {
  readonly name: string
  readonly description: string
  readonly effect: Effect
  /** JSON Schema, closed, and without bound fields. */
  readonly inputSchema: JsonObject
  readonly outputSchema: JsonObject
}

/** A tool call as the model sent it. */
export interface Proposal<Name extends string = string> {
  readonly name: Name
  /** Pass the raw JSON text wherever it exists, since parsing hides duplicate keys and rounds large integers. */
  readonly arguments?: unknown
  /** The provider's call id. It is recorded, and identifies nothing. */
  readonly id?: string
  /** Set by an adapter that knows the call cannot be trusted, as in a cut-off response. The call is refused. */
  readonly fault?: {
    readonly code: 'incomplete_call' | 'malformed_arguments' | 'invalid_arguments' | 'too_large'
    readonly message: string
  }
}

export interface ResumeOptions {
  /** Before dispatch an abort cancels the call. After it, a write is `unknown`. */
  readonly signal?: AbortSignal
  /** How long to wait for people before answering `pending`. Default 0. */
  readonly waitMs?: number
}

export interface CallOptions extends ResumeOptions {
  /** The application's own name for this operation, kept for 30 days. */
  readonly idempotencyKey?: string
  /** As the caller's `traceId`, for this call alone. */
  readonly traceId?: string
}

type OutputOf<Tools extends readonly Tool[], Name extends string> = Name extends Tools[number]['name']
  ? Extract<Tools[number], Tool<Name>> extends Tool<Name, infer Output>
    ? Output
    : unknown
  : unknown

/** One actor in one conversation. Its methods throw only for a programmer's mistake or a store that is down. */
export interface Caller<Tools extends readonly Tool[] = readonly Tool[]> {
  readonly actor: Actor
  readonly conversationId?: string
  /** What this caller may use, to advertise to the model. */
  readonly tools: readonly AdvertisedTool[]
  call<const Name extends string>(
    proposal: Proposal<Name>,
    options?: CallOptions,
  ): Promise<Outcome<OutputOf<Tools, Name>>>
  /** Runs the actor's own operation if it is approved, and otherwise says where it stands. */
  resume(operationId: string, options?: ResumeOptions): Promise<Outcome>
  /** Withdraws the actor's own operation, if it has not been dispatched. */
  cancel(operationId: string): Promise<Outcome>
  /** Asks to do a finished or rejected operation again, as a new one that the requester must confirm. */
  repeat(operationId: string): Promise<Outcome>
  /** Forgets that the conversation read untrusted text. Call it only when the model's context is emptied. */
  clearUntrusted(): Promise<void>
}
