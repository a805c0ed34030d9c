import type { Caller } from 'callseal'
import { describeContract, type ScriptedCall } from './contract.js'
import { providers } from './providers.js'

for (const { name, seesRawText, play } of providers.filter(({ mode }) => mode === 'whole' || mode === 'stream')) {
  // A provider has no pause. The application keeps the model's calls, and runs them again.
  async function send(caller: Caller, calls: readonly ScriptedCall[]) {
    const { replies } = await play(caller, { calls })
    return { replies, saved: JSON.stringify(calls) }
  }

  describeContract(name, {
    seesRawText,
    offered: async (caller) => (await play(caller, { text: 'Hello.' })).offered,
    send,
    resume: (caller, saved) => send(caller, JSON.parse(saved)),
  })
}
