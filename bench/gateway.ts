import { mkdtempSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { stringify } from 'yaml'
import { compare, quantile, report, type Subject } from './measure.js'
import { folder } from './shop.js'

const here = (path: string) => join(import.meta.dirname, path)
const upstream = (count: number) => [here('upstream.js'), String(count)]

function gatewayFor(count: number): string[] {
  const manifest = join(mkdtempSync(join(folder, 'gateway-')), 'callseal.yaml')
  const tools = Object.fromEntries(Array.from({ length: count }, (_, index) => [`get_${index}`, { effect: 'read' }]))
  const identity = { local: { id: 'usr_1', tenantId: 'tenant_1', roles: [] } }
  const servers = { shop: { command: process.execPath, args: upstream(count), tools } }
  writeFileSync(manifest, stringify({ service: 'bench', store: './callseal.db', identity, servers }))
  return [here('../dist/cli/main.js'), 'gateway', '--config', manifest]
}

async function connect(args: string[], count: number): Promise<Client> {
  const client = new Client({ name: 'bench', version: '1.0.0' })
  await client.connect(new StdioClientTransport({ command: process.execPath, args, stderr: 'ignore' }))
  const { tools } = await client.listTools()
  if (tools.length < count) throw new Error(`Only ${tools.length} of ${count} tools were listed.`)
  return client
}

async function readsThrough(args: string[]): Promise<Subject> {
  const client = await connect(args, 1)
  async function step() {
    const result = await client.callTool({ name: 'get_0', arguments: { order_id: 'ord_1' } })
    if (result.isError) throw new Error(JSON.stringify(result))
  }
  return { step, close: () => client.close() }
}

async function msUntilListed(args: string[], count: number): Promise<number> {
  const start = performance.now()
  const client = await connect(args, count)
  const ms = performance.now() - start
  await client.close()
  return ms
}

export async function gateway(): Promise<void> {
  const { baseline, gated } = await compare({
    baseline: await readsThrough([here('pass-through.js'), ...upstream(1)]),
    gated: await readsThrough(gatewayFor(1)),
  })
  report('A read through the stdio gateway', gated, baseline, { of: 'latency', reach: 1.4, aim: 1.1 })

  for (const count of [1, 1_000]) await startUp(count)
}

async function startUp(count: number): Promise<void> {
  const gated = gatewayFor(count)
  const [alone, behind]: [number[], number[]] = [[], []]
  for (let round = 0; round < 5; round++) {
    alone.push(await msUntilListed(upstream(count), count))
    behind.push(await msUntilListed(gated, count))
  }
  const [direct, through] = [Math.round(quantile(alone, 0.5)), Math.round(quantile(behind, 0.5))]
  const verdict = through - direct <= 1_000 ? 'met' : 'MISSED'
  console.log(`From launch to a list of ${count}: ${through} ms, the upstream alone ${direct} ms, 1 s more ${verdict}`)
}
