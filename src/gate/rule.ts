import type { Duplicate, Rule } from '../ledger/operation.js'
import { DEFAULT_EXPIRY_MS } from '../tool/decision.js'
import type { UntrustedSource } from '../tool/definition.js'
import type { Call } from './call.js'
import type { Permit } from './decide.js'
import { withoutSecrets } from './redact.js'

const DUPLICATE_REASONS: Record<Duplicate['why'], string> = {
  repeats_after_write: 'The same call already succeeded, and something else was changed since.',
  differs_in_inert: 'It differs from an earlier call only in its free text.',
  follows_unseen: 'An earlier call on the same resource succeeded, but its result never reached the caller.',
  repeated_on_purpose: 'It repeats an earlier call on purpose.',
}

export const confirmation = (reason: string): Rule => ({
  roles: [],
  count: 0,
  confirm: true,
  expiresInMs: DEFAULT_EXPIRY_MS,
  reasons: [reason],
})

/** Who must agree by the tool's own policy, and by the floors under it. */
export function policyRule(
  { tool, visit }: Call,
  { ask }: Permit,
  untrusted: readonly UntrustedSource[],
): Rule | undefined {
  if (ask) {
    const { roles, count, confirm, expiresInMs, reason } = ask
    return { roles, count, confirm, expiresInMs, reasons: reason ? [withoutSecrets(visit, reason)] : [] }
  }
  const { effect, unsafeAfterUntrusted } = tool.definition
  if (effect === 'destructive') return confirmation('This cannot be undone.')
  if (effect === 'write' && untrusted.length > 0 && !unsafeAfterUntrusted) {
    return confirmation('The conversation has read text from an untrusted source.')
  }
  return undefined
}

/** Who must agree before the call runs, or nothing if it may run now. */
export function ruleFor(
  call: Call,
  permit: Permit,
  untrusted: readonly UntrustedSource[],
  duplicate: Duplicate | undefined,
): Rule | undefined {
  const rule = call.visit.context.options.unsafeObserveOnly ? undefined : policyRule(call, permit, untrusted)
  if (!duplicate) return rule
  const reason = DUPLICATE_REASONS[duplicate.why]
  return rule ? { ...rule, confirm: true, reasons: [...rule.reasons, reason] } : confirmation(reason)
}
