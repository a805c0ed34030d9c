import { randomUUID } from 'node:crypto'
import { createGate, type Outcome, renderOutcome, SYSTEM_PROMPT } from 'callseal'
import { chat } from 'callseal/openai'
import { sqliteStore } from 'callseal/sqlite'
import OpenAI from 'openai'
import { actors, createShop } from '../../src/cli/demo/shop.js'
import { ask, closeTerminal, print } from './terminal.js'

const MAX_STEPS = 10
const { OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: apiKey, OPENAI_MODEL: model = '' } = process.env
if (!baseURL || !apiKey || !model) {
  console.error('Set OPENAI_BASE_URL (usually ending in /v1), OPENAI_API_KEY and OPENAI_MODEL.')
  process.exit(2)
}

const client = new OpenAI({ baseURL, apiKey })
// The shop's books are in memory, so its ledger is too.
const gate = createGate({ service: 'support-chat', tools: createShop().tools, store: sqliteStore(':memory:') })
const caller = gate.caller({ actor: actors.agent, conversationId: randomUUID() })
const messages: OpenAI.ChatCompletionMessageParam[] = [
  { role: 'system', content: `You help a shop's support agent to look up and refund orders. ${SYSTEM_PROMPT}` },
]

const printOutcome = ({ status, code }: Outcome) => print(`  [${code ? `${status}: ${code}` : status}]\n`)

/** Lets the model work until it has no more calls to make, asking people when a call needs them. */
async function respond(): Promise<void> {
  const waiting = new Set<string>()
  for (let step = 0; step < MAX_STEPS; step++) {
    const stream = await client.chat.completions.create({ model, messages, tools: chat.tools(caller), stream: true })
    const { outcomes, turn, reply, text } = await chat.run(caller, stream, { onText: print })
    messages.push(...turn, ...reply)
    if (text) print('\n')
    for (const outcome of outcomes) {
      printOutcome(outcome)
      if (outcome.approval) waiting.add(outcome.operationId)
    }
    if (outcomes.length > 0) continue
    if (waiting.size === 0) return

    const results: string[] = []
    for (const operationId of waiting) {
      const outcome = await decide(operationId)
      printOutcome(outcome)
      results.push(`Operation ${operationId} was answered:\n${renderOutcome(outcome)}`)
      // A recheck that finds new facts asks again.
      if (!outcome.approval) waiting.delete(operationId)
    }
    messages.push({ role: 'user', content: results.join('\n') })
  }
  print(`Stopped after ${MAX_STEPS} steps.\n`)
}

/** Here one person plays both parts. An application would take each approver from its own sign-in. */
async function decide(operationId: string): Promise<Outcome> {
  const operation = await gate.operations.get(operationId)
  if (!operation?.approval) return caller.resume(operationId)
  const { review, needs, digest } = operation.approval
  print(`  ${review.summary}${operation.duplicate ? ', which may be a duplicate' : ''}\n`)
  print(`  ${JSON.stringify(operation.arguments)}\n`)
  for (const approver of [needs.confirmation ? [actors.agent] : [], needs.approvals ? [actors.manager] : []].flat()) {
    const answer = await ask(`  Approve as the ${approver.roles[0]}? [y/N] `)
    if (!/^y(es)?$/i.test(answer ?? '')) {
      await gate.reject(operationId, { approver })
      break
    }
    await gate.approve(operationId, { approver, digest })
  }
  return caller.resume(operationId)
}

print('The orders are ord_1001 to ord_1004, and a refund over $50 needs a manager. Ctrl-D ends the chat.\n')
for (let line = await ask('> '); line !== undefined; line = await ask('> ')) {
  if (!line) continue
  messages.push({ role: 'user', content: line })
  try {
    await respond()
  } catch (error) {
    print(`The request failed: ${error instanceof Error ? error.message : error}\n`)
    process.exitCode = 1
  }
}
closeTerminal()
await gate.close()
