import { CallsealError } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import { describe, expect, test } from 'vitest'
import { large, MINUTE, setUp, small, tenantId } from '../gate/fixture.js'

/** A real ledger whose connection breaks at transaction number `outage.from`, before or after that one commits. */
function withOutage(outage, tool = {}) {
  const real = sqliteStore(':memory:')
  let count = 0
  async function transact(...request) {
    const isDown = ++count >= outage.from
    if (!isDown || (outage.losesReply && count === outage.from)) await real.transact(...request)
    if (isDown) throw new CallsealError('store_unavailable', 'The connection was lost.')
  }
  return setUp({ store: { ...real, transact }, tool })
}

describe('G10: while the store is down', () => {
  test.each([
    ['a write', small, {}],
    ['a read', small, { effect: 'read' }],
    ['a request for approval', large, {}],
    ['a refusal', '{', {}],
  ])('%s throws the reason, and nothing runs', async (_, args, tool) => {
    const { refund, effects } = withOutage({ from: 1 }, tool)
    await expect(refund(args)).rejects.toMatchObject({ code: 'store_unavailable', message: 'The connection was lost.' })
    expect(effects).toEqual([])
  })

  test('a call that was already dispatched is `unrecorded`, and its result is recorded when the store is back', async () => {
    const outage = { from: Number.POSITIVE_INFINITY }
    const { refund, effects } = withOutage(outage, (shop) => ({
      execute(call) {
        outage.from = 0
        return shop.refund(call)
      },
    }))
    expect(await refund(small)).toMatchObject({
      status: 'unknown',
      code: 'unrecorded',
      operationId: expect.any(String),
    })
    outage.from = Number.POSITIVE_INFINITY
    expect(await refund(small)).toMatchObject({ status: 'succeeded', replayed: true })
    expect(effects).toHaveLength(1)
  })
})

test.each([false, true])(
  'G6: wherever an outage begins, a call throws only if it did not run (lost reply: %s)',
  async (losesReply) => {
    const ends = new Set()
    for (let from = 1; !ends.has('succeeded'); from++) {
      const outage = { from, losesReply }
      const { refund, gate, clock, effects } = withOutage(outage)
      const { status, code } = await refund(small).catch((error) => error)
      ends.add(code ?? status)
      expect(effects).toHaveLength(code === 'store_unavailable' ? 0 : 1)

      outage.from = Number.POSITIVE_INFINITY
      clock.advance(MINUTE)
      const again = await refund(small)
      expect(effects.length).toBeLessThanOrEqual(1)
      expect(again.status).toMatch(effects.length === 0 ? /^unknown$/ : /^(succeeded|unknown)$/)
      expect((await gate.audit.verify({ tenantId })).ok).toBe(true)
    }
    expect([...ends]).toEqual(['store_unavailable', 'unrecorded', 'succeeded'])
  },
)
