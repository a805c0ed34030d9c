// Runs the MCP conformance suite against the gateway. The suite needs Node 22, so it is fetched on demand and is no
// dependency. On an older Node, set NODE22_BIN to a folder that holds a newer `node` and its `npx`.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { copyFileSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

const SUITE = '@modelcontextprotocol/conformance@0.2.0-alpha.12'
const REVISIONS = ['2025-11-25', '2026-07-28']
const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url))
const fixture = (name) => inProject(`test/gateway/conformance/${name}`)

const { NODE22_BIN, PATH } = process.env
if (!NODE22_BIN && Number.parseInt(process.versions.node, 10) < 22) {
  console.error('The conformance suite needs Node 22. Use it, or set NODE22_BIN to the folder that holds it.')
  process.exit(2)
}

const folder = mkdtempSync(join(tmpdir(), 'callseal-conformance-'))
const config = join(folder, 'callseal.yaml')
copyFileSync(fixture('callseal.yaml'), config)
const gateway = spawn(
  process.execPath,
  ['--import', 'tsx', inProject('src/cli/main.ts'), 'gateway', '--http', '0', '--config', config],
  { env: { ...process.env, FIXTURE_SERVER: fixture('server.mjs') }, stdio: ['ignore', 'inherit', 'pipe'] },
)
const exited = once(gateway, 'exit')

try {
  const url = await new Promise((resolve, reject) => {
    exited.then(() => reject(new Error('The gateway did not start.')))
    createInterface({ input: gateway.stderr }).on('line', (line) => {
      console.error(line)
      if (line.includes(' at http://')) resolve(line.split(' ').at(-1))
    })
  })
  for (const revision of REVISIONS) {
    const baseline = fixture(`baseline-${revision}.yaml`)
    const args = ['--yes', SUITE, 'server', '--url', url, '--requirements', revision, '--expected-failures', baseline]
    const env = { ...process.env, PATH: [NODE22_BIN, PATH].filter(Boolean).join(delimiter) }
    const [code] = await once(
      spawn('npx', [...args, ...process.argv.slice(2)], { cwd: folder, env, stdio: 'inherit' }),
      'exit',
    )
    if (code !== 0) process.exitCode = 1
  }
} finally {
  gateway.kill()
  await exited
  rmSync(folder, { recursive: true })
}
