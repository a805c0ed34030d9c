import type { Operation } from '../ledger/operation.js'
import { conversationName } from '../ledger/tags.js'
import { trustActor } from '../tool/actor.js'
import { CallsealError } from '../tool/errors.js'
import type { Visit } from './call.js'
import type { Context } from './context.js'

const TRACE = /^(?:[0-9a-f]{2}-(?<inHeader>[0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}(?:-.*)?|(?<bare>[0-9a-f]{32}))$/

export function readTraceId(given: string | undefined): string | undefined {
  if (given === undefined) return undefined
  const groups = typeof given === 'string' ? TRACE.exec(given)?.groups : undefined
  const traceId = groups?.inHeader ?? groups?.bare
  if (traceId && !/^0+$/.test(traceId)) return traceId
  throw new CallsealError('invalid_option', '`traceId` must be 32 lower-case hex digits, or a W3C traceparent header.')
}

/** The gate acting on an operation by itself, in its requester's name. */
export function unattendedVisit(context: Context, operation: Operation, actor = trustActor(operation.actor)): Visit {
  const { conversationId, traceId } = operation
  const conversation = conversationName(operation)
  return { context, actor, conversationId, conversation, allowlist: undefined, traceId, hasCaller: false, secrets: [] }
}
