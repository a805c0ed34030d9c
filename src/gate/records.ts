import type { AuditEntry } from '../ledger/audit-event.js'
import type { Operation } from '../ledger/operation.js'
import type { Call, Visit } from './call.js'
import { redactArguments, scrubberFor, withoutSecrets } from './redact.js'

type Entry = { -readonly [Key in keyof AuditEntry]: AuditEntry[Key] }

/** A record of who called. Everything about one operation goes under that operation's trace id. */
export function recordOf(type: AuditEntry['type'], visit: Visit, operation?: Operation): Entry {
  const traceId = operation?.traceId ?? visit.traceId
  return {
    type,
    traceId,
    service: visit.context.options.service,
    actorId: visit.actor.id,
    roles: visit.actor.roles,
    conversationId: visit.conversationId,
    tool: operation?.tool,
    operationId: operation?.id,
    attempt: operation?.attempt,
    callId: visit.callId,
    callTraceId: traceId === visit.traceId ? undefined : visit.traceId,
  }
}

/** A record of who proposed what. */
export function proposalRecord(type: AuditEntry['type'], call: Call, operation?: Operation): Entry {
  const { visit, tool, resources, explicitKey } = call
  const entry = recordOf(type, visit, operation)
  entry.tool = tool.definition.name
  entry.arguments = withoutSecrets(visit, redactArguments(visit.context.ledger.keyring, tool, call.args))
  if (resources.length > 0) entry.resources = resources.map(scrubberOf(call))
  if (explicitKey) entry.key = scrubberOf(call)(explicitKey)
  else if (operation) entry.key = operation.key.explicit ? 'explicit' : 'derived'
  return entry
}

export const scrubberOf = ({ visit, tool, sent, args }: Pick<Call, 'visit' | 'tool' | 'sent' | 'args'>) =>
  scrubberFor(visit, tool, args, sent === args ? undefined : sent)
