import './offline.js'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { Agent, OpenAIProvider, RunState, run, setTraceProcessors, tool } from '@openai/agents'
import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing'
import { withCallseal } from 'callseal/openai-agents'
import { afterAll, expect, test } from 'vitest'
import { z } from 'zod'
import { answer, answerAfterReview } from '../../examples/frameworks/openai-agents.js'
import { openBank, shown } from '../adapters/bank.js'
import { call, describeFramework, large, small } from './cases.js'

// Importing the SDK installs an exporter that sends traces to OpenAI.
setTraceProcessors([])

/** The SDK's own scripted model, which answers as the Responses API does. */
async function scripted(calls = [], isCutOff = false) {
  const items = calls.map(({ id, name, arguments: text }) => ({
    ...functionCall(name, text, { callId: id }),
    status: isCutOff ? 'incomplete' : 'completed',
  }))
  const model = new ScriptedModel([...(items.length > 0 ? [items] : []), [assistantMessage('Done.')]])
  const results = () =>
    [model.lastCall?.request.input ?? []].flat().filter(({ type }) => type === 'function_call_result')
  return {
    model,
    offered: () => model.firstCall.request.tools.map(({ name }) => name),
    replies: () => results().map(({ output }) => output.text),
  }
}

let respond = (_request, _response) => {}
const server = createServer(async (request, response) => respond(await json(request), response)).listen(0, '127.0.0.1')
await once(server, 'listening')
afterAll(() => void server.close())

/** The SDK's real Chat Completions model, against a loopback server. */
async function served(calls = [], isCutOff = false) {
  const requests = []
  respond = (request, response) => {
    const tool_calls = (requests.push(request) === 1 ? calls : []).map(({ id, ...rest }, index) => {
      return { index, id, type: 'function', function: rest }
    })
    const message = { role: 'assistant', ...(tool_calls.length > 0 ? { tool_calls } : { content: 'Done.' }) }
    const finish_reason = tool_calls.length === 0 ? 'stop' : isCutOff ? 'length' : 'tool_calls'
    const body = (choice) => JSON.stringify({ id: 'chat_1', choices: [{ index: 0, ...choice }] })
    response.setHeader('content-type', request.stream ? 'text/event-stream' : 'application/json')
    const events = [body({ delta: message }), body({ delta: {}, finish_reason }), '[DONE]']
    response.end(request.stream ? events.map((data) => `data: ${data}\n\n`).join('') : body({ message, finish_reason }))
  }
  const baseURL = `http://127.0.0.1:${server.address().port}`
  return {
    model: await new OpenAIProvider({ baseURL, apiKey: 'none', useResponses: false }).getModel('scripted'),
    offered: () => requests[0].tools.map((declared) => declared.function.name),
    replies: () => (requests.at(-1)?.messages ?? []).flatMap(({ role, content }) => (role === 'tool' ? [content] : [])),
  }
}

function agentOf(caller, model, more = {}) {
  const seal = withCallseal(caller)
  return { seal, agent: new Agent({ name: 'Teller', model: seal.wrap(model), tools: seal.tools, ...more }) }
}

function driverOf(modelOf, stream) {
  async function finish({ seal, agent }, input) {
    const result = await run(agent, input, { ...seal.runOptions, stream })
    await result.completed
    return JSON.stringify({ state: result.state.toString(), waiting: seal.waiting })
  }
  async function send(caller, calls, isCutOff = false) {
    const { model, replies, offered } = await modelOf(calls, isCutOff)
    return { saved: await finish(agentOf(caller, model), 'Pay.'), replies: replies(), offered: offered() }
  }
  return {
    seesRawText: true,
    send,
    sendCutOff: (caller, calls) => send(caller, calls, true),
    offered: async (caller) => (await send(caller, [])).offered,
    async resume(caller, saved, decide = (state, item) => state.approve(item)) {
      const { model, replies } = await modelOf()
      const { seal, agent } = agentOf(caller, model)
      const { state: text, waiting } = JSON.parse(saved)
      const state = await RunState.fromString(agent, text)
      for (const item of state.getInterruptions()) decide(state, item)
      await seal.resume(state, waiting)
      return { saved: await finish({ seal, agent }, state), replies: replies() }
    },
  }
}

const driver = driverOf(scripted, false)
describeFramework('Agents SDK', driver)
describeFramework('Agents SDK over streamed Chat Completions', driverOf(served, true))

test('G1 a whole Chat Completions response that was cut off runs nothing', async () => {
  const bank = openBank()
  const { replies } = await driverOf(served, false).sendCutOff(bank.caller(), [call(small)])
  expect(replies.map(shown)).toMatchObject([{ status: 'refused', code: 'incomplete_call' }])
  expect(await bank.refusals()).toEqual(['incomplete_call'])
  expect(bank.payments).toEqual([])
})

test('a run stays paused until the ledger has an answer', async () => {
  const bank = openBank()
  const first = await driver.send(bank.caller(), [call(large)])
  const second = await driver.resume(bank.caller(), first.saved, () => {})
  expect(second.replies).toEqual([])
  await bank.approve()
  const third = await driver.resume(bank.caller(), second.saved, () => {})
  expect(third.replies.map(shown)).toMatchObject([{ status: 'succeeded' }])
  expect(bank.payments).toEqual([large])
})

test('`state.reject` withdraws the request, even an approved one', async () => {
  const bank = openBank()
  const { saved } = await driver.send(bank.caller(), [call(large)])
  await bank.approve()
  const { replies } = await driver.resume(bank.caller(), saved, (state, item) => state.reject(item))
  expect(replies.map(shown)).toMatchObject([{ status: 'refused', code: 'cancelled' }])
  expect(await bank.pending()).toEqual([])
})

test('`state.reject` withdraws the request in the same process, with no `seal.resume`', async () => {
  const bank = openBank()
  const { model, replies } = await scripted([call(large)])
  const { seal, agent } = agentOf(bank.caller(), model)
  const { state, interruptions } = await run(agent, 'Pay.', seal.runOptions)
  state.reject(interruptions[0])
  await run(agent, state, seal.runOptions)
  expect(replies().map(shown)).toMatchObject([{ status: 'refused', code: 'cancelled' }])
  expect(await bank.pending()).toEqual([])
})

test('G5 `alwaysApprove` gives a later call no approval', async () => {
  const bank = openBank()
  const calls = [large, { ...large, to: 'acct_8' }].map((args, index) => [
    functionCall('pay', args, { callId: `call_${index}` }),
  ])
  const { seal, agent } = agentOf(bank.caller(), new ScriptedModel([...calls, [assistantMessage('Done.')]]))
  const { state, interruptions } = await run(agent, 'Pay.')
  await bank.approve()
  await seal.resume(state)
  state.approve(interruptions[0], { alwaysApprove: true })
  await run(agent, state)
  expect(bank.payments).toEqual([large])
  expect(await bank.pending()).toHaveLength(1)
})

test('G1 an input guardrail that trips after the model has answered stops the call', async () => {
  const bank = openBank()
  const execute = () => new Promise((resolve) => setTimeout(resolve, 50, { tripwireTriggered: true }))
  const { model } = await scripted([call(small)])
  const { agent } = agentOf(bank.caller(), model, { inputGuardrails: [{ name: 'slow', execute }] })
  await expect(run(agent, 'Pay.')).rejects.toThrow('guardrail')
  expect(bank.payments).toEqual([])
})

test("G6 the run's signal reaches a write, which is then unknown", async () => {
  const bank = openBank()
  const controller = new AbortController()
  const { model } = await scripted([call(small, 'call_1', 'wire')])
  bank.gate.subscribe(() => bank.payments.length === 0 && setTimeout(() => controller.abort()))
  await expect(run(agentOf(bank.caller(), model).agent, 'Pay.', { signal: controller.signal })).rejects.toThrow()
  expect((await bank.audit()).at(-1)).toMatchObject({ status: 'unknown', code: 'interrupted' })
})

test('G1 the tools run nothing without the wrapped model, and say why', async () => {
  const bank = openBank()
  const { model } = await scripted([call(small)])
  await expect(run(agentOf(bank.caller(), model, { model }).agent, 'Pay.')).rejects.toThrow('seal.wrap(model)')
  expect(bank.payments).toEqual([])
})

test('G10 an unknown tool is on record even where it ends the run', async () => {
  const bank = openBank()
  const { model } = await scripted([call(small, 'call_1', 'drop_tables')])
  await expect(run(agentOf(bank.caller(), model).agent, 'Pay.')).rejects.toThrow('not found')
  expect(await bank.refusals()).toEqual(['unknown_tool'])
})

test("the application's own tools and handoffs pass by the gate", async () => {
  const bank = openBank()
  const seal = withCallseal(bank.caller())
  const second = await scripted([call(small, 'call_3')])
  const teller = new Agent({ name: 'Teller', model: seal.wrap(second.model), tools: seal.tools })
  const first = await scripted([call({}, 'call_1', 'clock'), call({}, 'call_2', 'transfer_to_Teller')])
  const clock = tool({ name: 'clock', description: '', parameters: z.object({}), execute: () => 'noon' })
  await run(new Agent({ name: 'Desk', model: seal.wrap(first.model), tools: [clock], handoffs: [teller] }), 'Pay.')
  expect(second.replies()).toContain('noon')
  expect(bank.payments).toEqual([small])
  expect(await bank.refusals()).toEqual([])
})

test('the example in the docs pauses, and pays once a manager approves', async () => {
  const bank = openBank()
  const { model } = await scripted([call(large)])
  const saved = await answer(bank.caller(), model, 'Pay.')
  expect(saved.waiting).toMatchObject([{ operationId: (await bank.approve()).operationId }])
  expect((await answerAfterReview(bank.caller(), model, saved)).finalOutput).toBe('Done.')
  expect(bank.payments).toEqual([large])
})
