// Makes 15 calls at once against a budget of 20, and prints how many its tool really ran.
import { openStore } from '../open-store.js'
import { rig, tool } from './rig.js'

const [location, first] = process.argv.slice(2)
let runs = 0
const budgets = [{ name: 'calls', per: 'tenant', windowMs: 3_600_000, limit: 20 }]
const { gate, call } = rig(openStore(location), [tool({ budgets, execute: () => ({ text: String(++runs) }) })], {
  now: undefined,
})
await Promise.all(Array.from({ length: 15 }, (_, n) => call(Number(first) + n)))
await gate.close()
process.stdout.write(String(runs))
