import type { UntrustedSource } from '../tool/definition.js'
import { conversationName, type Speaker } from './tags.js'
import type { Workspace } from './workspace.js'

/** A reviewer needs the latest sources, not a full history; the audit trail has that. */
const MAX_SOURCES = 20

export const markSlot = (speaker: Speaker): string => `untrusted:${conversationName(speaker)}`

export const sourcesIn = (workspace: Workspace, slot: string): readonly UntrustedSource[] =>
  workspace.slot<UntrustedSource[]>(slot) ?? []

/** A mark never expires, since the text stays in the model's context for as long as the conversation lasts. */
export function markConversation(workspace: Workspace, slot: string, source: UntrustedSource): void {
  const text = JSON.stringify(source)
  const others = sourcesIn(workspace, slot).filter((known) => JSON.stringify(known) !== text)
  workspace.setSlot(slot, [...others, source].slice(-MAX_SOURCES), null)
}
