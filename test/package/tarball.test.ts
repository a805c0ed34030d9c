import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import ts from 'typescript'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { installAlone, installWithPeers, pack, packageJson, run, subpaths } from './install.js'
import { compile, faultsIn, outlineOf } from './shipped-types.js'

const NEEDS_A_PEER = ['postgres', 'ai-sdk', 'openai-agents', 'langchain', 'otel'].map((name) => `callseal/${name}`)

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'callseal-')))
const alone = join(scratch, 'app')
const withPeers = join(alone, 'with-peers')
const bin = join(alone, 'node_modules/callseal', packageJson.bin.callseal)
// No NODE_PATH or NODE_OPTIONS, which could lead back to the project.
const env = { PATH: process.env.PATH ?? '' }
const node = (args: string[], cwd = alone) => run(process.execPath, args, { cwd, env })
const exportAll = (names: string[]) => names.map((name, index) => `export * as m${index} from '${name}'\n`).join('')

beforeAll(async () => {
  const tarball = await pack(join(scratch, 'package'))
  await installAlone(tarball, alone)
  await installWithPeers(tarball, withPeers)
  cpSync('test/package/consumer', alone, { recursive: true })
  cpSync('examples/first-tool.ts', join(alone, 'first-tool.ts'))
  for (const name of ['callseal.yaml', 'callseal.lock.json', 'shop-server.js']) {
    cpSync(join('examples/gateway', name), join(alone, 'shop', name))
  }
}, 300_000)
afterAll(() => rmSync(scratch, { recursive: true, force: true }))

describe('the tarball, with only its own dependencies', () => {
  test('runs the demo, and prints no warning', async () => {
    const { stdout, stderr } = await node([bin, 'demo'])
    expect(stdout).toContain('approval_required')
    expect(stderr).toBe('')
  })

  test("runs the README's example", async () => {
    const { outputText } = ts.transpileModule(readFileSync('examples/first-tool.ts', 'utf8'), {
      compilerOptions: { module: ts.ModuleKind.ESNext },
    })
    writeFileSync(join(alone, 'first-tool.js'), outputText)
    const { stdout } = await node(['first-tool.js'])
    expect(stdout.match(/"status":"succeeded"/g)).toHaveLength(2)
    expect(new Set(stdout.match(/"refund_id":"[^"]+"/g)).size).toBe(1)
  })

  test('holds a call at the gateway, and runs it once the console has approved', async () => {
    const cwd = join(alone, 'shop')
    writeFileSync(join(cwd, 'callseal.yaml'), 'waitMs: 0\n', { flag: 'a' })
    const client = new Client({ name: 'test', version: '1' })
    const gateway = { command: process.execPath, args: [bin, 'gateway'], cwd, stderr: 'ignore' as const }
    await client.connect(new StdioClientTransport(gateway))
    onTestFinished(() => client.close())
    const call = { name: 'refund_order', arguments: { order_id: 'ord_1002', amount_minor: 9_000 } }
    expect(JSON.stringify(await client.callTool(call))).toContain('approval_required')

    const reviews = spawn(process.execPath, [bin, 'console', '--port', '0'], { cwd, env })
    const exited = once(reviews, 'exit')
    onTestFinished(async () => void (reviews.kill() && (await exited)))
    let printed = ''
    for await (const chunk of reviews.stdout.iterator({ destroyOnReturn: false })) {
      printed += chunk
      if (printed.includes('Each link works once')) break
    }
    const [link] = printed.match(/http:\S+/g)
    const [cookie] = (await fetch(link, { redirect: 'manual' })).headers.get('set-cookie').split(';')
    const headers = { cookie, 'content-type': 'application/json' }
    const ask = (path, init = {}) => fetch(new URL(path, link), { headers, ...init })
    const assets = (await (await ask('/')).text()).match(/assets\/[^"]+/g)
    expect(assets).toHaveLength(3)
    for (const asset of assets) expect((await ask(`/${asset}`)).status).toBe(200)
    const { operations } = await (await ask('/api/operations')).json()
    const path = `/api/operations/${operations[0].operationId}`
    const { approval } = await (await ask(path)).json()
    await ask(`${path}/approve`, { method: 'POST', body: JSON.stringify({ digest: approval.digest }) })

    expect(JSON.stringify(await client.callTool(call))).toContain('ref_1')
  })

  test("`import 'callseal'` loads no driver, server or SDK", async () => {
    const { stdout } = await node(['loaded.mjs'])
    const packages = new Set(stdout.match(/(?<=node_modules\/)(@[^/]+\/)?[^/]+/g))
    expect([...packages].sort()).toEqual(['ajv', 'ajv-formats', 'callseal', 'ipaddr.js'])
    expect(stdout).not.toMatch(/node:(sqlite|http)|dist\/(cli|gateway|console|adapters|ledger\/(sqlite|postgres))\//)
  })

  test('imports every subpath that needs no peer, and the others name the peer', async () => {
    const script = `for (const name of ${JSON.stringify(subpaths)})
      await import(name).catch((error) => console.log(name, error.message.match(/package '(.+?)'/)?.[1] ?? error))`
    const lines = (await node(['--input-type=module', '-e', script])).stdout.trim().split('\n')
    const missing = Object.fromEntries(lines.map((line) => line.split(' ')))
    expect(missing['callseal/postgres']).toBe('pg')
    expect(NEEDS_A_PEER).toEqual(expect.arrayContaining(Object.keys(missing)))
    expect(Object.keys(packageJson.peerDependencies)).toEqual(expect.arrayContaining(Object.values(missing)))
  })

  test('can be required from CommonJS', async () => {
    expect((await node(['-p', "typeof require('callseal').createGate"], alone)).stdout).toBe('function\n')
  })

  test('has types that a strict application compiles against, with no `any`', () => {
    writeFileSync(join(alone, 'all.ts'), exportAll(subpaths.filter((name) => !NEEDS_A_PEER.includes(name))))
    expect(faultsIn(compile(alone, 'all.ts', 'application.ts', 'first-tool.ts'))).toEqual([])
  })

  test('has the commands and flags in surface/commands.txt', async () => {
    await expect((await node(['commands.mjs'])).stdout).toMatchFileSnapshot('surface/commands.txt')
  })
})

describe('the tarball, with its optional peers', () => {
  test('imports the subpaths that need them', async () => {
    writeFileSync(join(withPeers, 'peers.js'), `${exportAll(NEEDS_A_PEER)}console.log('imported')`)
    expect((await node(['peers.js'], withPeers)).stdout).toBe('imported\n')
  })

  test('has the exports, options and codes in surface/exports.txt, with no `any`', async () => {
    writeFileSync(join(withPeers, 'all.ts'), exportAll([...subpaths].sort()))
    const program = compile(withPeers, 'all.ts')
    expect(faultsIn(program)).toEqual([])
    await expect(outlineOf(program)).toMatchFileSnapshot('surface/exports.txt')
  })
})
