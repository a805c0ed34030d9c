import { Agent, type Model, RunState, run } from '@openai/agents'
import { type Caller, SYSTEM_PROMPT } from 'callseal'
import { withCallseal } from 'callseal/openai-agents'

function agentFor(caller: Caller, model: Model) {
  // #region agent
  const seal = withCallseal(caller)
  const agent = new Agent({ name: 'Support', instructions: SYSTEM_PROMPT, model: seal.wrap(model), tools: seal.tools })
  // #endregion
  return { seal, agent }
}

export async function answer(caller: Caller, model: Model, question: string) {
  const { seal, agent } = agentFor(caller, model)
  // #region answer
  const result = await run(agent, question, seal.runOptions)
  const saved = { state: result.state.toString(), waiting: seal.waiting } // if `result.interruptions` has any
  // #endregion
  return saved
}

export async function answerAfterReview(caller: Caller, model: Model, saved: Awaited<ReturnType<typeof answer>>) {
  const { seal, agent } = agentFor(caller, model)
  // #region resume
  const state = await RunState.fromString(agent, saved.state)
  await seal.resume(state, saved.waiting)
  const result = await run(agent, state, seal.runOptions)
  // #endregion
  return result
}
