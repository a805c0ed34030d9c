import { expect, test } from 'vitest'
import { describeStores } from '../stores.js'
import { clerk, manager, paymentsIn } from './bank.js'
import { setUpBank } from './processes.js'

const { tenantId } = clerk
const approve = (gate, { operationId, approval }) =>
  gate.approve(operationId, { approver: manager, digest: approval.digest })

/** Sends a call from a new process for each step, killed at that step, until one lives to the end. */
async function killAtEachStep(bank, gate, name, amount) {
  const deaths = []
  for (let dieAt = 1; ; dieAt++) {
    const call = { name, arguments: { account: `account_${dieAt}`, amount } }
    if (amount > 50) await approve(gate, await gate.caller({ actor: clerk }).call(call))
    const worker = await bank.start({ dieAt, conversationId: call.arguments.account, timeoutMs: 2_000 })
    await worker.send([call])
    const { code, wasKilled, steps } = await worker.end()
    if (!wasKilled) return code === 0 ? deaths : []
    deaths.push({ call, steps })
  }
}

describeStores('a process killed at each step', (kind) => {
  test.each([
    ['a plain write', 'send', 10, ['committing dispatched']],
    ['an approved write on a resource', 'pay', 60, ['committing claimed', 'committed claimed']],
  ])('G5, G6, G10: %s is never dispatched again blindly', async (_, name, amount, firstSteps) => {
    const bank = await setUpBank(kind)
    const [blind, reconciling] = [await bank.open(), await bank.open({ reconciles: true })]
    const deaths = await killAtEachStep(bank, blind, name, amount)
    const laterSteps = [
      'committed dispatched',
      'before the effect',
      'after the effect',
      'committing succeeded',
      'committed succeeded',
      'answered',
    ]
    expect(deaths.map(({ steps }) => steps.at(-1))).toEqual(expect.arrayContaining([...firstSteps, ...laterSteps]))

    for (const { call, steps } of deaths) {
      const where = `killed at "${steps.at(-1)}"`
      const paid = () => paymentsIn(bank.file, call.arguments.account)
      // An application that never saw the result may come back in a new conversation.
      const conversationId = call.arguments.account + (steps.includes('answered') ? '' : ' after the restart')
      const retry = (gate) => gate.caller({ actor: clerk, conversationId }).call(call)
      const isUnknown = steps.includes('committed dispatched') && !steps.includes('committed succeeded')
      const hadEffect = steps.includes('after the effect')

      const outcome = await retry(blind)
      expect(outcome, where).toMatchObject(
        isUnknown ? { status: 'unknown', code: 'interrupted' } : { status: 'succeeded' },
      )
      expect(paid(), where).toHaveLength(isUnknown && !hadEffect ? 0 : 1)

      const reconciled = await retry(reconciling)
      const needsNewApproval = isUnknown && !hadEffect && amount > 50
      expect(reconciled.code, where).toBe(needsNewApproval ? 'approval_required' : undefined)
      if (needsNewApproval) await approve(reconciling, reconciled)
      expect(await retry(reconciling), where).toMatchObject({ status: 'succeeded', output: outcome.operationId })
      expect(paid(), where).toHaveLength(1)

      const records = await blind.audit.list({ tenantId, traceId: outcome.traceId })
      expect(
        records.filter(({ type }) => type === 'dispatched'),
        where,
      ).toHaveLength(isUnknown && !hadEffect ? 2 : 1)
    }
    expect(await blind.audit.verify({ tenantId })).toMatchObject({ ok: true })
  })
})
