import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { allow, requireApproval, ToolFailure } from 'callseal'
import { expect, test } from 'vitest'
import { describeStores } from '../stores.js'
import { rig, tool } from './rig.js'

const budgets = [{ name: 'money', per: 'actor', windowMs: 60_000, limit: 100, cost: ({ args }) => args.n }]

describeStores('budgets', (kind) => {
  test('G7: the window slides, tools share it by name, a replay is free, and the refusal says when to retry', async () => {
    const paid = []
    const execute = ({ args }) => ({ text: String(paid.push(args.n)) })
    const { call, clock, audit } = rig(await kind.open(), [
      tool({ budgets, execute }),
      tool({ name: 'other', budgets, execute }),
    ])
    const retryAt = clock.now + 60_000
    await call(60)
    expect(await call(60)).toMatchObject({ replayed: true })
    clock.now += 30_000
    await call(40, 'other')
    clock.now = retryAt - 1
    expect(await call(50)).toMatchObject({ code: 'limit_exceeded', retryAt })
    expect((await audit()).at(-1)).toMatchObject({ type: 'refused', code: 'limit_exceeded' })
    clock.now = retryAt
    await call(50)
    expect(await call(11)).toMatchObject({ code: 'limit_exceeded' })
    expect(paid).toEqual([60, 40, 50])
  })

  test.for([
    ['failed', new ToolFailure('No.'), 'succeeded'],
    ['unknown', new Error('Lost.'), 'refused'],
  ])('G7: after a %s call takes the whole budget, only a failure gives it back', async ([status, error, next]) => {
    const execute = ({ args }) => (args.n === 100 ? Promise.reject(error) : {})
    const { call } = rig(await kind.open(), [tool({ budgets, execute })])
    expect([(await call(100)).status, (await call(1)).status]).toEqual([status, next])
  })

  test('G7: small concurrent refunds do not get round a rule on `spent`', async () => {
    const authorize = ({ args, spent }) =>
      spent.money + args.n <= 50 ? allow() : requireApproval({ roles: ['manager'] })
    const { call } = rig(await kind.open(), [tool({ budgets, authorize })])
    const outcomes = await Promise.all([17, 18, 19, 20, 21, 22].map((n) => call(n)))
    expect(outcomes.map(({ status }) => status).sort()).toEqual([...Array(4).fill('pending'), 'succeeded', 'succeeded'])
  })

  test('G7: a budget is exact across processes', async () => {
    const location = await kind.location()
    const spend = (first) =>
      promisify(execFile)(process.execPath, ['--import', 'tsx', 'test/limits/spender.ts', location, first])
    const [one, two] = await Promise.all([spend('0'), spend('100')])
    expect(Number(one.stdout) + Number(two.stdout)).toBe(20)
  })
})
