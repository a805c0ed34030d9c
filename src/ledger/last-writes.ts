import { nameOf } from './ids.js'
import type { Operation } from './operation.js'
import type { Workspace } from './workspace.js'

/** Far longer than the hour for which a delivered success can be repeated. */
const KEPT_MS = 24 * 3_600_000

const slotOf = (actorId: string, conversation: string, resource?: string) =>
  `wrote:${nameOf(actorId, conversation, resource)}`

/** Remembers the actor's latest successful write, in each conversation and on each resource. */
export function noteWrite(workspace: Workspace, { actor, conversations, resources }: Operation): void {
  for (const conversation of conversations) {
    for (const resource of [undefined, ...resources]) {
      workspace.setSlot(slotOf(actor.id, conversation, resource), workspace.head.seq, workspace.now + KEPT_MS)
    }
  }
}

/** Has the actor written again since this success, so that sending it again may be meant anew? */
export function wroteSince(workspace: Workspace, success: Operation, conversation: string): boolean {
  const { actor, resources, ending } = success
  return (resources.length > 0 ? resources : [undefined]).some(
    (resource) => (workspace.slot<number>(slotOf(actor.id, conversation, resource)) ?? 0) > (ending?.seq ?? 0),
  )
}
