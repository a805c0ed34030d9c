import type { Caller } from 'callseal'
import { describe, expect, test } from 'vitest'
import { APPROVAL_MS, manager, openBank, PRIVATE_NOTE, shown } from './bank.js'

export interface ScriptedCall {
  readonly id: string
  readonly name: string
  /** JSON text, as the model wrote it. */
  readonly arguments: string
}

export interface Turn {
  /** The tool results that the model is given, in the order of its calls. None while a framework is paused. */
  readonly replies: readonly string[]
  /** All that the application would store to carry on later. It must be set when a call waits for a person. */
  readonly saved?: string
}

/** One integration, wired as its docs page says, over the real SDK and a scripted model. */
export interface Driver {
  /** False where the SDK parses arguments before the adapter sees them. */
  readonly seesRawText: boolean
  /** The names of the tools that the model is offered. */
  offered(caller: Caller): Promise<readonly string[]>
  /** A new run, in which the model makes these calls in one response and then stops. */
  send(caller: Caller, calls: readonly ScriptedCall[]): Promise<Turn>
  /** Carries on from saved state, saying yes to the framework's own pause whatever the ledger holds. */
  resume(caller: Caller, saved: string): Promise<Turn>
  /** Edits saved state. Only needed where arguments are not in it as plain text. */
  tamper?(saved: string, from: string, to: string): string | Promise<string>
}

const pay = (args: object, id = 'call_1', name = 'pay') => ({ id, name, arguments: JSON.stringify(args) })
const small = { to: 'acct_7', amount: 40 }
// Long enough never to turn up by chance in an id or a time.
const large = { to: 'acct_7', amount: 7_431_902_865 }

/** What every integration promises. */
export function describeContract(name: string, driver: Driver): void {
  async function paused() {
    const bank = openBank()
    const { saved } = await driver.send(bank.caller(), [pay(large)])
    expect(bank.payments).toEqual([])
    expect(await bank.pending()).toHaveLength(1)
    if (saved === undefined) throw new Error('The driver saved no state for a call that waits.')
    return { bank, saved }
  }

  async function expectRefused(call: ScriptedCall, code: string) {
    const bank = openBank()
    const { replies } = await driver.send(bank.caller(), [call])
    expect(replies.map(shown)).toMatchObject([{ status: 'refused', code }])
    expect(bank.payments).toEqual([])
    expect(await bank.refusals()).toEqual([code])
    return shown(replies[0])
  }

  describe(`${name}: contract`, () => {
    test('G1 the model is offered only what the caller may use', async () => {
      const { gate, caller } = openBank()
      expect([...(await driver.offered(caller()))].sort()).toEqual(['balance', 'pay', 'wire'])
      expect(await driver.offered(gate.caller({ actor: manager, tools: ['close_account'] }))).toEqual(['close_account'])
    })

    test('G9 each call gets one labelled reply, without undeclared output', async () => {
      const bank = openBank()
      const { replies } = await driver.send(bank.caller(), [pay(small), pay({ account: 'a' }, 'call_2', 'balance')])
      expect(replies.map(shown)).toEqual([
        { status: 'succeeded', output: { receipt: 'rcpt_1' } },
        { status: 'succeeded', output: { account: 'a', amount: 250 } },
      ])
      expect(replies.join()).not.toContain(PRIVATE_NOTE)
      expect(bank.payments).toEqual([small])
    })

    test('G1 an extra field is refused by name, not stripped', async () => {
      const reply = await expectRefused(pay({ ...small, is_admin: true }), 'invalid_arguments')
      expect(reply.issues).toMatchObject([{ path: '/is_admin' }])
    })

    test('G1 a quoted number is refused, not coerced', async () => {
      await expectRefused(pay({ ...small, amount: '40' }), 'invalid_arguments')
    })

    test('G1 a hidden tool is refused as unknown', async () => {
      await expectRefused(pay(small, 'call_1', 'close_account'), 'unknown_tool')
    })

    if (driver.seesRawText) {
      test('G1 a key that is given twice is refused', async () => {
        await expectRefused({ ...pay(small), arguments: '{"to":"a","amount":1,"amount":2}' }, 'malformed_arguments')
      })
    }

    test('G4 G10 a denial runs nothing and is on record', async () => {
      const reply = await expectRefused(pay({ ...small, to: 'blocked' }), 'denied')
      expect(reply.message).toContain('That account is blocked.')
    })

    test('G6 a response that is delivered twice pays once', async () => {
      const bank = openBank()
      await driver.send(bank.caller(), [pay(small)])
      const { replies } = await driver.send(bank.caller(), [pay(small)])
      expect(replies.map(shown)).toMatchObject([{ status: 'succeeded', replayed: true, output: { receipt: 'rcpt_1' } }])
      expect(bank.payments).toEqual([small])
    })

    test('G6 a new id after a timeout dispatches nothing, and the model is not invited to retry', async () => {
      const bank = openBank()
      for (const id of ['call_1', 'call_2']) {
        const { replies } = await driver.send(bank.caller(), [pay(small, id, 'wire')])
        expect(replies.map(shown)).toMatchObject([{ status: 'unknown', code: 'timeout' }])
        expect(replies.join()).not.toMatch(/please try again|please fix/i)
      }
      expect(bank.payments).toEqual([small])
    })

    test('G5 an approval that is resumed twice pays once', async () => {
      const { bank, saved } = await paused()
      await bank.approve()
      const first = await driver.resume(bank.caller(), saved)
      const second = await driver.resume(bank.caller(), saved)
      expect(first.replies.map(shown)).toEqual([{ status: 'succeeded', output: { receipt: 'rcpt_1' } }])
      expect(second.replies.map(shown)).toMatchObject([{ status: 'succeeded', replayed: true }])
      expect(bank.payments).toEqual([large])
    })

    test('G5 a yes in saved state, with none in the ledger, runs nothing', async () => {
      const { bank, saved } = await paused()
      const { replies } = await driver.resume(bank.caller(), saved)
      for (const reply of replies) expect(shown(reply).status).toBe('pending')
      expect(bank.payments).toEqual([])
      expect(await bank.pending()).toHaveLength(1)
    })

    test('G5 an amount that is changed in saved state does not use the approval', async () => {
      const { bank, saved } = await paused()
      await bank.approve()
      const tamper = driver.tamper ?? ((text: string, from: string, to: string) => text.replaceAll(from, to))
      const changed = await tamper(saved, String(large.amount), String(large.amount + 1))
      expect(changed).not.toBe(saved)
      const { replies } = await driver.resume(bank.caller(), changed)
      for (const reply of replies) expect(shown(reply).status).not.toBe('succeeded')
      expect(bank.payments).toEqual([])
    })

    test('G5 an approval that has expired runs nothing', async () => {
      const { bank, saved } = await paused()
      await bank.approve()
      bank.clock.now += APPROVAL_MS + 1
      const { replies } = await driver.resume(bank.caller(), saved)
      for (const reply of replies) expect(shown(reply).status).not.toBe('succeeded')
      expect(bank.payments).toEqual([])
      expect((await bank.audit()).map(({ type }) => type)).toContain('expired')
    })

    test('G5 a rejection outweighs a yes in saved state', async () => {
      const { bank, saved } = await paused()
      for (const { operationId } of await bank.pending()) await bank.gate.reject(operationId, { approver: manager })
      const { replies } = await driver.resume(bank.caller(), saved)
      expect(replies.map(shown)).toMatchObject([{ status: 'refused', code: 'approval_rejected' }])
      expect(bank.payments).toEqual([])
    })
  })
}
