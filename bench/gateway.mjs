// The gateway against a bare pass-through, over stdio. Run `npm run build` first, then `node bench/gateway.mjs`.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

const TOOLS = 1_000
const STARTS = 5
const READS = 1_000
const beside = (name) => fileURLToPath(new URL(name, import.meta.url))
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]

const folder = mkdtempSync(join(tmpdir(), 'callseal-bench-'))
const upstream = [beside('gateway-upstream.mjs'), String(TOOLS)]
const manifest = [
  'identity: { local: { id: me, tenantId: local, roles: [] } }',
  `servers:\n  records:\n    command: ${JSON.stringify(process.execPath)}\n    args: ${JSON.stringify(upstream)}\n    tools:`,
  ...Array.from({ length: TOOLS }, (_, index) => `      get_${index}: { effect: read }`),
]
writeFileSync(join(folder, 'callseal.yaml'), manifest.join('\n'))

const contenders = {
  'server alone': upstream,
  'bare pass-through': [beside('gateway-bare.mjs'), ...upstream],
  gateway: [process.argv[2] ?? beside('../dist/cli/main.js'), 'gateway'],
}

async function start(args) {
  const began = performance.now()
  const child = spawn(process.execPath, args, { cwd: folder, stdio: ['pipe', 'pipe', 'ignore'] })
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  let id = 0
  async function ask(method, params) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: id++, method, params })}\n`)
    const { result, error } = JSON.parse((await lines.next()).value)
    if (!result || result.isError) throw new Error(JSON.stringify(error ?? result))
    return result
  }
  await ask('initialize', {
    protocolVersion: '2025-11-25',
    capabilities: {},
    clientInfo: { name: 'bench', version: '1' },
  })
  if ((await ask('tools/list', {})).tools.length < TOOLS) throw new Error('Tools are missing.')
  return { ask, readyMs: performance.now() - began, stop: () => child.stdin.end() && once(child, 'exit') }
}

const rows = {}
for (const [name, args] of Object.entries(contenders)) {
  const ready = []
  for (let round = 1; round < STARTS; round++) {
    const { readyMs, stop } = await start(args)
    ready.push(readyMs)
    await stop()
  }
  const { ask, readyMs, stop } = await start(args)
  const reads = []
  for (let index = 0; index < 2 * READS; index++) {
    const began = performance.now()
    await ask('tools/call', { name: `get_${index % TOOLS}`, arguments: { id: `r${index}`, limit: 5 } })
    if (index >= READS) reads.push(performance.now() - began)
  }
  await stop()
  rows[name] = {
    'ready, median ms': Math.round(median([...ready, readyMs])),
    'read, median ms': +median(reads).toFixed(3),
  }
}
console.table(rows)
rmSync(folder, { recursive: true })
