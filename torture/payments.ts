import { once } from 'node:events'
import { createServer, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { BALANCE, monotonic, REQUEST_LIFE_MS, randomFor, TIMEOUT_MS } from './world.js'

export interface Payment {
  readonly refundId: string
  /** Kept for look-ups, and never compared with another payment's. */
  readonly key: string
  readonly ticketId: string
  readonly orderId: string
  readonly actorId: string
  readonly amount: number
  readonly note: string
  /** The exchange in which the tool ran. */
  readonly exchangeId: number
  readonly at: number
}

const MISHAPS = {
  declined: 0.03,
  'request lost': 0.005,
  'reply lost': 0.02,
  'request late': 0.005,
  'reply late': 0.005,
}

/** A payment service that pays whatever it is asked to, as often as it is asked, and writes it in its books. */
export async function startPayments(seed: number, count: (fault: string) => void, mishapScale: number) {
  const books: Payment[] = []
  const refunded = new Map<string, number>()
  const byKey = new Map<string, Payment>()
  const random = randomFor(seed, 'payments')
  let isCalm = false

  async function refund(asked: Omit<Payment, 'refundId' | 'at'> & { sentAt: number }, response: ServerResponse) {
    const [mishap] = Object.entries(MISHAPS).find(([, share]) => !isCalm && random.chance(share * mishapScale)) ?? []
    if (mishap) count(`payment ${mishap}`)
    if (mishap === 'declined') return response.writeHead(402).end('{}')
    if (mishap === 'request late') await sleep(TIMEOUT_MS * 2)
    if (mishap === 'request lost' || monotonic() > asked.sentAt + REQUEST_LIFE_MS) return response.destroy()

    const payment = { ...asked, refundId: `refund_${books.length}`, at: monotonic() }
    books.push(payment)
    byKey.set(payment.key, payment)
    refunded.set(payment.orderId, (refunded.get(payment.orderId) ?? 0) + payment.amount)
    if (mishap === 'reply late') await sleep(TIMEOUT_MS * 2)
    return mishap === 'reply lost' ? response.destroy() : response.end(JSON.stringify({ refund_id: payment.refundId }))
  }

  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const [, route, query = ''] = (request.url ?? '').split('/')
    const asked = JSON.parse(decodeURIComponent(query))
    if (route === 'refund') return void refund(asked, response)
    if (route === 'find') return void response.end(JSON.stringify({ refund_id: byKey.get(asked)?.refundId }))
    response.end(JSON.stringify({ refundable: BALANCE - (refunded.get(asked) ?? 0) }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  return {
    books,
    port: (server.address() as AddressInfo).port,
    calm() {
      isCalm = true
    },
    stop: () => server.close().closeAllConnections(),
  }
}
