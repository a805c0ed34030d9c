import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { createGate } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import { expect, onTestFinished, test } from 'vitest'
import { connect, ERAS, read } from './clients.js'
import { approve, createProject, eventually, listing, manager, scripted, WRITE } from './project.js'

const [OLD, NEW] = ERAS

function setUp(manifest = {}) {
  const project = createProject()
  project.offer(['send', 'hang', 'refund', 'erase'].map((name) => listing(name)))
  const tools = {
    send: WRITE,
    hang: { ...WRITE, timeoutMs: 3_000 },
    refund: { ...WRITE, approval: { roles: ['manager'] } },
    erase: { ...WRITE, confirm: true },
  }
  project.configure({ servers: { shop: { ...scripted, tools } }, ...manifest })
  const ledger = createGate({ service: 'test', tools: [], store: sqliteStore(project.path('callseal.db')) })
  onTestFinished(() => ledger.close())
  function run(...flags) {
    const { command, args } = project.command(...flags)
    const child = spawn(command, args)
    onTestFinished(() => void child.kill('SIGKILL'))
    return { child, exited: once(child, 'exit') }
  }
  return { project, ledger, run }
}

test('G5 G6 over stdio, a killed gateway sends no write again, and keeps what waits for a person', async () => {
  const { project, ledger } = setUp()
  const first = await connect(OLD, project.command())
  const { operationId } = await first.call('refund', { amount: 9 })
  const hanging = first.call('hang').catch(() => 'cut off')
  await eventually(() => expect(project.calls()).toHaveLength(1))
  process.kill(first.transport.pid, 'SIGKILL')
  expect(await hanging).toBe('cut off')

  await approve(ledger, operationId, manager)
  const second = await connect(NEW, project.command(), {
    elicit: () => ({ action: 'accept', content: { confirm: true } }),
  })
  await eventually(async () => expect((await second.call('hang')).status).toBe('unknown'))
  expect((await second.call('callseal_status', { operationId })).status).toBe('succeeded')
  expect((await second.call('erase')).status).toBe('succeeded')
  expect(
    project
      .calls()
      .map(({ name }) => name)
      .filter(Boolean),
  ).toEqual(['hang', 'refund', 'erase'])
})

test('G1 over stdio, each faulty line is answered, the next still works, and the end of input is a clean exit', async () => {
  const { project, run } = setUp()
  const { child, exited } = run()
  const call = (id, args) =>
    `{"method":"tools/call","params":{"name":"send","arguments":${args}},"jsonrpc":"2.0","id":${id}}`
  const lines = [
    '',
    'hello',
    call(1, '{"a":1,"a":2}'),
    call(2, `{"a":"${'x'.repeat(11 * 2 ** 20)}"}`),
    call(3, '{"a":"é"}'),
  ]
  child.stdin.end(lines.join('\r\n'))
  const answers = (await text(child.stdout))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  const answerTo = (wanted) => answers.find(({ id }) => id === wanted)

  expect(answerTo(null).error.code).toBe(-32700)
  expect(read(answerTo(1).result).code).toBe('malformed_arguments')
  expect(answerTo(2).error.message).toContain('nothing ran')
  expect(read(answerTo(3).result).status).toBe('succeeded')
  expect(project.calls().map(({ args }) => args)).toEqual([{ a: 'é' }])
  expect(await exited).toEqual([0, null])
})

test('over HTTP the console is served too, and on SIGTERM a waiting call is answered, its request is kept, and the servers are ended', async () => {
  const { project, ledger, run } = setUp({ waitMs: 20_000 })
  const { child, exited } = run('--http', '0', '--console')
  let said = ''
  child.stderr.on('data', (chunk) => (said += chunk))
  const url = await eventually(() => /http:\S+\/mcp/.exec(said)[0])
  expect(said).toContain(`Sign in as ${manager.id}`)
  expect((await fetch(new URL('/console/', url))).headers.get('content-type')).toContain('text/html')
  const { call } = await connect(NEW, url)
  await call('send')
  const waiting = call('refund')
  const pending = () => ledger.operations.list({ tenantId: 'blue', status: 'pending' })
  await eventually(async () => expect(await pending()).toHaveLength(1))

  child.kill('SIGTERM')
  expect((await waiting).code).toBe('approval_required')
  expect(await exited).toEqual([0, null])
  expect(await pending()).toHaveLength(1)
  expect(() => process.kill(project.calls()[0].pid, 0)).toThrow(/ESRCH/)
})
