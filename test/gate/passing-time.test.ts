import { ToolFailure } from 'callseal'
import { expect, test } from 'vitest'
import { createLatch, DAY, HOUR, MINUTE, setUp, small, withDatabase } from './fixture.js'

const budgets = [{ name: 'refunds', per: 'actor', windowMs: DAY, limit: 3_000, cost: ({ args }) => args.amount }]
const slotsIn = (path) => withDatabase(path, (database) => database.prepare('SELECT name FROM slots').all())

test('G7: recovery keeps a budget for its whole window, and then sweeps it away', async () => {
  const { refund, gate, clock, path, expectRefusal } = setUp({ tool: { budgets } })
  await refund({ ...small, amount: 3_000 })
  clock.advance(DAY - 1)
  await gate.recover()
  await expectRefusal(refund(small), 'limit_exceeded')
  clock.advance(HOUR)
  await gate.recover()
  expect(slotsIn(path)).toEqual([])
})

test("G7: a failure gives back its own share only, and the others' outlast a recovery", async () => {
  const latch = createLatch()
  const { refund, gate, clock, expectRefusal } = setUp({
    tool: (shop) => ({
      budgets,
      execute: (call) =>
        call.args.order_id === 'A'
          ? latch.wait().then(() => Promise.reject(new ToolFailure('No.')))
          : shop.refund(call),
    }),
  })
  const failing = refund(small)
  await latch.reached
  for (const amount of [500, 1_500]) await refund({ order_id: 'B', amount })
  latch.open()
  expect(await failing).toMatchObject({ status: 'failed' })
  clock.advance(MINUTE)
  await gate.recover()
  await expectRefusal(refund({ order_id: 'B', amount: 1_001 }), 'limit_exceeded')
  expect(await refund({ order_id: 'B', amount: 1_000 })).toMatchObject({ status: 'succeeded' })
})

test('G6: recovery does not forget that another write came between a call and its repeat', async () => {
  const { refund, gate, clock, effects } = setUp({ tool: { resource: ({ args }) => ['shop', `sum:${args.amount}`] } })
  const { operationId } = await refund(small)
  await refund({ ...small, amount: 1 })
  clock.advance(MINUTE)
  await gate.recover()
  const repeated = await refund(small)
  expect(repeated).toMatchObject({ status: 'pending', code: 'possible_duplicate' })
  expect((await gate.operations.get(repeated.operationId)).duplicate.of).toEqual([operationId])
  expect(effects).toHaveLength(2)
})

test("a failure's message is erased with its arguments, since it may quote them", async () => {
  const execute = () => Promise.reject(new ToolFailure('The card 4111 was declined.'))
  const { refund, gate, clock } = setUp({ tool: { execute } })
  const { operationId } = await refund(small)
  clock.advance(HOUR)
  await gate.recover()
  expect(await gate.operations.get(operationId)).toMatchObject({ status: 'failed', message: 'Nothing was changed.' })
})

test('refusals of an earlier minute do not count towards a flood', async () => {
  const { refund, clock, expectRefusal } = setUp({ limits: { maxRefusalsPerMinute: 1 } })
  const { code } = await refund('{')
  clock.advance(MINUTE)
  await expectRefusal(refund('{'), code)
})

test('G6: recovery reaches every unknown operation, past its first page', async () => {
  const execute = () => Promise.reject(new Error('Connection reset.'))
  const { refund, gate } = setUp({ tool: { resource: undefined, execute } })
  await Promise.all(Array.from({ length: 501 }, (_, index) => refund({ ...small, amount: index + 1 })))
  expect(await gate.recover()).toEqual({ reconciled: 0, unknown: 501 })
})
