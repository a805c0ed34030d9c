import { setTimeout as sleep } from 'node:timers/promises'
import type { Fleet } from './fleet.js'
import type { Random, Reply, Ticket } from './world.js'

const MAX_ROUNDS = 8
const FINAL = ['rule_failed', 'limit_exceeded', 'approval_rejected']

/**
 * Works on a ticket as a careless model would: it sends calls twice at once, rewords them, retries after `unknown`
 * and after success, and starts a new conversation when it is cut off. The people around it are careful.
 */
export async function workOn(ticket: Ticket, { send }: Fleet, random: Random, isOver: () => boolean): Promise<void> {
  let conversationId = ticket.id
  let hasSucceeded = false
  let waitingId: string | undefined

  function attempt(): Promise<Reply> {
    if (waitingId && random.chance(0.5)) {
      return send({ do: 'resume', ticket, conversationId, operationId: waitingId }, random)
    }
    const note = random.chance(0.12) ? `Sorry, take ${random.between(1, 2)}.` : 'Sorry.'
    return send({ do: 'call', ticket, conversationId, note }, random)
  }

  async function askPeople({ operationId, approval, why }: Reply): Promise<void> {
    if (!operationId || !approval) return
    const request = { ticket, operationId, digest: approval.digest }
    if (approval.needs.confirmation) {
      // Only a call that merely follows another ticket's refund is not a duplicate.
      if (why !== 'follows_unseen')
        return void (await send({ do: 'cancel', ticket, conversationId, operationId }, random))
      await send({ do: 'approve', ...request, as: 'requester' }, random)
    }
    waitingId = operationId
    if (approval.needs.approvals === 0) return
    if (random.chance(0.2)) await send({ do: 'approve', ...request, as: 'requester' }, random)
    if (random.chance(0.2)) return
    await send({ do: ticket.deservesApproval ? 'approve' : 'reject', ...request, as: 'manager' }, random)
  }

  for (let round = 1; round <= MAX_ROUNDS && !isOver(); round++) {
    const replies = await Promise.all(Array.from({ length: random.pick([1, 1, 1, 2, 3]) }, attempt))
    hasSucceeded ||= replies.some(({ status }) => status === 'succeeded')
    await Promise.all(replies.map(askPeople))

    const isAnswered = hasSucceeded || replies.some(({ code = '' }) => FINAL.includes(code))
    if (isAnswered && random.chance(0.7)) return
    // Once it has been told of a success, the same call in a new conversation would rightly be a new refund.
    const wasCutOff = replies.some(({ status }) => ['silence', 'threw', 'unknown'].includes(status))
    if (wasCutOff && !hasSucceeded && random.chance(0.5)) conversationId = `${ticket.id}_${round}`
    if (wasCutOff || replies.some(({ code }) => code === 'resource_busy')) await sleep(random.between(0, 150 * round))
  }
}
