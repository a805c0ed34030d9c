import { newOperationId } from '../ledger/ids.js'
import type { Duplicate, Operation } from '../ledger/operation.js'
import type { Workspace } from '../ledger/workspace.js'
import type { UntrustedSource } from '../tool/definition.js'
import type { Call } from './call.js'

/** The parts of an operation that its call decides. */
export function termsOf(call: Call): Pick<Operation, 'key' | 'resources' | 'content'> {
  const { args, sent, tool, resources } = call
  const key = call.key()
  const isAsSent = key.prints.length === 1 && !tool.definition.bind
  return { key, resources, content: { args, sent: isAsSent ? undefined : sent, inert: tool.definition.inert ?? [] } }
}

/** The call as a new operation, or as the next attempt of one that changed nothing. It is not saved yet. */
export function attemptOf(
  workspace: Workspace,
  call: Call,
  earlier: Operation | undefined,
  untrusted: readonly UntrustedSource[],
  duplicate: Duplicate | undefined,
): Operation {
  const { actor, conversationId, conversation, traceId, context } = call.visit
  const { key, resources, content } = termsOf(call)
  if (earlier) {
    const attempt = earlier.state === 'failed' ? earlier.attempt + 1 : earlier.attempt
    const cleared = { request: undefined, deliveredAt: undefined, handingUntil: undefined }
    return { ...earlier, ...cleared, actor, conversationId, key, resources, content, untrusted, duplicate, attempt }
  }
  return {
    id: newOperationId(),
    tenantId: actor.tenantId,
    traceId,
    service: context.options.service,
    tool: call.tool.definition.name,
    effect: call.tool.definition.effect,
    onRepeat: call.tool.onRepeat,
    actor,
    conversationId,
    conversations: [conversation],
    createdAt: workspace.now,
    createdSeq: workspace.head.seq,
    key,
    resources,
    content,
    untrusted,
    duplicate,
    state: 'released',
    attempt: 1,
    // Named now, since V8 copies an object far faster when the copy adds no field.
    request: undefined,
    lease: undefined,
    dispatch: undefined,
    ending: undefined,
    lateSuccess: undefined,
    handingUntil: undefined,
    deliveredAt: undefined,
  }
}
