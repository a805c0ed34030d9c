import { finish, refuse, release } from './endings.js'
import { dueAt, type Operation } from './operation.js'
import type { Workspace } from './workspace.js'

/** Applies whatever time has done to an operation. No rule sees one that has not been through this. */
export function age(workspace: Workspace, operation: Operation): Operation {
  const { state } = operation
  const due = dueAt(operation)
  const time = state === 'claimed' || state === 'dispatched' ? workspace.leaseNow : workspace.now
  // Time never frees an unknown operation: only an answer does.
  if (due === null || due > time || state === 'unknown') return operation
  return age(workspace, lapse(workspace, operation))
}

function lapse(workspace: Workspace, operation: Operation): Operation {
  switch (operation.state) {
    case 'claimed':
      return release(workspace, operation)
    case 'dispatched':
      return operation.effect === 'read'
        ? finish(workspace, operation, { state: 'failed', message: 'The read was interrupted.' })
        : finish(workspace, operation, { state: 'unknown', code: 'interrupted' })
    case 'pending': {
      const message = 'The request expired before it ran. Nothing was done. A new call would ask again.'
      return refuse(workspace, operation, { code: 'approval_expired', message }, { type: 'expired' })
    }
    default:
      return workspace.save(erased(operation))
  }
}

/** Keeps who did what and how it ended, and nothing that came from the arguments or the result. */
function erased(operation: Operation): Operation {
  const { content, request, lateSuccess, ending, ...rest } = operation
  const bare = { ...rest, key: { prints: [] }, resources: [], conversations: [], untrusted: [] }
  if (ending?.state === 'succeeded') return { ...bare, ending: { ...ending, output: undefined } }
  if (ending && 'message' in ending) return { ...bare, ending: { ...ending, message: 'Nothing was changed.' } }
  return { ...bare, ending }
}
