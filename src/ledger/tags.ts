import { nameOf } from './ids.js'
import { isInFlight, type Operation, refusalCodeOf } from './operation.js'

/** Who is calling, as far as the ledger's names depend on it. */
export interface Speaker {
  readonly actor: { readonly id: string }
  readonly conversationId?: string
}

/** With no conversation id, an actor has one long conversation. */
export const conversationName = ({ actor, conversationId }: Speaker): string =>
  conversationId === undefined ? nameOf('actor', actor.id) : nameOf('conversation', conversationId)

export const keyTag = (explicit: string): string => `key:${explicit}`

/** With no conversation, the tag of an operation that matches from all of them. */
export const callTag = (core: string, conversation = ''): string => `call:${core}:${conversation}`

export const holdTag = (resource: string): string => `holds:${nameOf(resource)}`

export const unseenTag = (call: Pick<Operation, 'service' | 'actor' | 'tool'>, resource: string): string =>
  `unseen:${nameOf(call.service, call.actor.id, call.tool, resource)}`

export const askingTag = (actorId: string): string => `asking:${nameOf(actorId)}`

/**
 * Every look-up that should find the operation in its present state. A change to this function changes what is
 * stored, and so needs a migration.
 */
export function tagsOf(operation: Operation): string[] {
  const { state, resources, deliveredAt } = operation
  if (!operation.content) return []
  const tags = bindsKey(operation) ? keyTags(operation) : []
  if (state === 'pending') tags.push('pending', askingTag(operation.actor.id))
  if (state === 'unknown') tags.push('unknown')
  if (operation.effect === 'read') return tags

  const guardsRepeats = operation.onRepeat === 'replay'
  if (isInFlight(operation) || (state === 'unknown' && guardsRepeats)) tags.push(...resources.map(holdTag))
  if (state === 'succeeded' && guardsRepeats && deliveredAt === undefined && !operation.acknowledged) {
    tags.push(...resources.map((resource) => unseenTag(operation, resource)))
  }
  return tags
}

function bindsKey(operation: Operation): boolean {
  const undelivered = operation.deliveredAt === undefined
  if (operation.state === 'refused') {
    const code = refusalCodeOf(operation)
    // An expiry is reported once, so that the caller learns what became of the request before it asks anew.
    return code === 'approval_rejected' || (code === 'approval_expired' && undelivered)
  }
  if (operation.key.explicit || operation.onRepeat === 'replay') return true
  return undelivered && operation.state !== 'unknown'
}

function keyTags({ key, conversations, deliveredAt }: Operation): string[] {
  if (key.explicit) return [keyTag(key.explicit)]
  const reach = deliveredAt === undefined ? [undefined] : conversations
  const tags: string[] = []
  for (const [index, { core }] of key.prints.entries()) {
    if (core !== key.prints[index - 1]?.core) for (const conversation of reach) tags.push(callTag(core, conversation))
  }
  return tags
}
