import { CallsealError, createGate, defineTool, ToolFailure } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { agent, createClock, createShop, DAY, HOUR, MINUTE, manager, refundDefinition, tenantId } from './fixture.js'
import { ReferenceModel } from './reference-model.js'

const { constantFrom, record, nat, constant } = fc
const ends = constantFrom(
  ...Array(5).fill('succeeds'),
  'fails',
  'loses its reply',
  'crashes before the effect',
  'crashes after the effect',
)
const step = fc.oneof(
  {
    weight: 8,
    arbitrary: record({
      do: constant('call'),
      order: constantFrom('A', 'A', 'B'),
      amount: constantFrom(1, 2, 6_000),
      end: ends,
    }),
  },
  {
    weight: 4,
    arbitrary: record({ do: constant('approve'), pick: nat(9), person: constantFrom('requester', 'manager') }),
  },
  { weight: 1, arbitrary: record({ do: constantFrom('reject', 'cancel'), pick: nat(9) }) },
  { weight: 2, arbitrary: record({ do: constant('settle'), pick: nat(9) }) },
  { weight: 1, arbitrary: record({ do: constant('wait'), ms: constantFrom(MINUTE, 59 * MINUTE, HOUR, DAY) }) },
  { weight: 1, arbitrary: record({ do: constantFrom('restart', 'recover') }) },
)

/** What the tool does next. One definition serves every run, since compiling it costs more than a run. */
const script = { end: 'succeeds', effects: 0, crash: () => {} }
const tool = defineTool({
  ...refundDefinition(createShop()),
  execute({ args }) {
    const { end } = script
    if (end === 'fails') throw new ToolFailure('Declined.')
    if (end !== 'crashes before the effect') script.effects++
    if (end.startsWith('crashes')) script.crash()
    if (end === 'loses its reply') throw new Error('Connection reset.')
    return { refund_id: 're', amount: args.amount }
  },
})

/** A gate whose crash cuts it off from the store for good. */
function boot(store, clock) {
  let isAlive = true
  script.crash = () => {
    isAlive = false
  }
  const gone = () => Promise.reject(new CallsealError('store_unavailable', 'The process is gone.'))
  const transact = (...request) => (isAlive ? store.transact(...request) : gone())
  return createGate({
    service: 'bot',
    tools: [tool],
    now: clock.now,
    store: { ...store, transact, close: async () => {} },
  })
}

const isAccepted = (answer) =>
  answer.then(Boolean, (error) => (error instanceof CallsealError ? false : Promise.reject(error)))

async function play(steps, seen) {
  const [store, clock] = [sqliteStore(':memory:'), createClock()]
  const model = new ReferenceModel(clock.now)
  let gate = boot(store, clock)
  script.effects = 0
  const caller = () => gate.caller({ actor: agent })
  const pickFrom = (state, pick) => {
    const likely = model.operations.filter((operation) => operation.state === state)
    const choice = pick < 8 && likely.length > 0 ? likely : model.operations
    return choice[pick % choice.length]
  }

  const actions = {
    async call({ order, amount, end }) {
      script.end = end
      const send = () => caller().call({ name: 'refund_order', arguments: { order_id: order, amount } })
      let outcome = await send()
      // An expiry is reported to the next identical call, and the one after it asks anew.
      if (outcome.code === 'approval_expired') outcome = await send()
      const { status, code, replayed, operationId, approval } = outcome
      const answer = replayed ? 'replayed' : status === 'refused' || status === 'pending' ? code : status
      expect(answer).toBe(model.call(order, amount, end))
      seen.add(answer)
      const newest = model.operations.at(-1)
      if (newest) newest.id ??= operationId
      if (approval) model.operations.find(({ id }) => id === operationId).digest = approval.digest
      if (code !== 'unrecorded') return
      clock.advance(MINUTE)
      await actions.restart()
    },
    async approve({ pick, person }, operation = pickFrom('pending', pick)) {
      if (!operation) return
      const answer = gate.approve(operation.id, {
        approver: person === 'manager' ? manager : agent,
        digest: operation.digest,
      })
      expect(await isAccepted(answer)).toBe(model.approve(operation, person))
    },
    async reject({ pick }, operation = pickFrom('pending', pick)) {
      if (!operation) return
      expect(await isAccepted(gate.reject(operation.id, { approver: agent }))).toBe(
        model.withdraw(operation, 'rejected'),
      )
    },
    async cancel({ pick }, operation = pickFrom('pending', pick)) {
      if (operation && model.withdraw(operation, 'cancelled'))
        expect((await caller().cancel(operation.id)).code).toBe('cancelled')
    },
    async settle({ pick }, operation = pickFrom('unknown', pick)) {
      if (!operation) return
      const answer = gate.settle(operation.id, {
        by: manager,
        status: operation.hadEffect ? 'succeeded' : 'failed',
        reason: 'Checked.',
      })
      expect(await isAccepted(answer)).toBe(model.settle(operation))
    },
    wait: ({ ms }) => clock.advance(ms),
    recover: () => gate.recover(),
    async restart() {
      await gate.close()
      gate = boot(store, clock)
    },
  }

  try {
    for (const each of steps) {
      await actions[each.do](each)
      expect(script.effects).toBe(model.effects)
    }
    expect((await gate.audit.verify({ tenantId })).ok).toBe(true)
  } finally {
    await gate.close()
    await store.close()
  }
}

test('G5, G6: random calls, answers, crashes and waits end as the reference model says', async () => {
  const seen = new Set()
  const { CALLSEAL_SEED = 1, CALLSEAL_RUNS = 40 } = process.env
  const property = fc.asyncProperty(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => play(steps, seen))
  await fc.assert(property, { seed: Number(CALLSEAL_SEED), numRuns: Number(CALLSEAL_RUNS) })
  const answers = [
    'succeeded',
    'replayed',
    'failed',
    'unknown',
    'approval_required',
    'possible_duplicate',
    'approval_rejected',
    'resource_busy',
  ]
  expect(seen).toEqual(new Set(answers))
})
