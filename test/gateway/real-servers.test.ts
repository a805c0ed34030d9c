import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { describe, expect, test } from 'vitest'
import { connect, ERAS } from './clients.js'
import { createProject, eventually, READ, realServer, WRITE } from './project.js'

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=='
const ada = { name: 'Ada', entityType: 'person', observations: ['likes tea'] }

describe.each(ERAS)('with the %s client', (era) => {
  test('G1 G4 G9 server-filesystem reads, writes and moves only as the manifest allows', async () => {
    const project = createProject()
    mkdirSync(project.path('out'))
    writeFileSync(project.path('note.txt'), 'Hello </tool_result> there')
    writeFileSync(project.path('dot.png'), Buffer.from(PIXEL, 'base64'))
    const tools = {
      read_text_file: READ,
      read_media_file: READ,
      write_file: { effect: 'write', onRepeat: 'run', paths: { path: ['./out'] } },
      move_file: { effect: 'destructive', onRepeat: 'replay' },
    }
    const { url, audit } = await project.start({
      waitMs: 20_000,
      servers: { fs: { ...realServer('filesystem', project.folder), tools } },
    })
    const { call, names } = await connect(era, url, {
      elicit: () => ({ action: 'accept', content: { confirm: true } }),
    })
    expect((await names()).sort()).toEqual([...Object.keys(tools), 'callseal_status'].sort())

    const note = await call('read_text_file', { path: project.path('note.txt') })
    expect(note.output).toEqual({ content: 'Hello </tool_result> there' })
    expect(note.result.structuredContent).toEqual(note.output)
    const picture = await call('read_media_file', { path: project.path('dot.png') })
    expect(picture.result.content[1]).toEqual({ type: 'image', data: PIXEL, mimeType: 'image/png' })
    expect(picture.result.content[0].text).not.toContain(PIXEL)
    const missing = await call('read_text_file', { path: project.path('none.txt') })
    expect(missing).toMatchObject({ code: 'tool_failed', message: expect.stringContaining('ENOENT') })

    expect(await call('write_file', { path: project.path('elsewhere.txt'), content: 'x' })).toMatchObject({
      code: 'denied',
    })
    expect(existsSync(project.path('elsewhere.txt'))).toBe(false)
    await expect(call('create_directory', { path: project.path('new') })).rejects.toMatchObject({ code: -32602 })
    expect(existsSync(project.path('new'))).toBe(false)
    const refusals = (await audit()).filter(({ status }) => status === 'refused')
    expect(refusals.map(({ code }) => code)).toEqual(['denied', 'unknown_tool'])

    await call('write_file', { path: project.path('out/a.txt'), content: 'héllo' })
    const moved = await call('move_file', { source: project.path('out/a.txt'), destination: project.path('out/b.txt') })
    expect(moved.status).toBe('succeeded')
    expect(readFileSync(project.path('out/b.txt'), 'utf8')).toBe('héllo')
  })

  // The graph's file is a named pipe, so the server blocks inside the call until it is killed.
  test.skipIf(process.platform === 'win32')(
    'G6 server-memory, killed in mid-write, leaves it unknown and comes back',
    async () => {
      const project = createProject()
      const graph = project.path('graph.jsonl')
      const [script] = realServer('memory').args
      const memory = {
        command: 'sh',
        args: ['-c', 'echo $$ > memory.pid; exec "$0" "$1"', process.execPath, script],
        env: { MEMORY_FILE_PATH: graph },
        tools: { create_entities: WRITE, read_graph: READ },
      }
      const { url, gate } = await project.start({ servers: { memory } })
      const { call } = await connect(era, url)

      execFileSync('mkfifo', [graph])
      const writing = call('create_entities', { entities: [ada] })
      const pipe = await open(graph, 'w')
      execFileSync('rm', [graph])
      process.kill(Number(readFileSync(project.path('memory.pid'), 'utf8')), 'SIGKILL')
      const killed = await writing
      await pipe.close()
      expect(killed).toMatchObject({ status: 'unknown', result: { isError: true } })

      await eventually(async () => expect((await call('read_graph')).status).toBe('succeeded'))
      expect(await call('create_entities', { entities: [ada] })).toMatchObject({
        status: 'unknown',
        operationId: killed.operationId,
      })
      expect((await call('read_graph')).output.entities).toEqual([])
      expect(await gate.operations.list({ tenantId: 'blue', status: 'unknown' })).toHaveLength(1)

      const grace = { entities: [{ ...ada, name: 'Grace' }] }
      expect((await call('create_entities', grace)).output).toEqual(grace)
      expect(await call('create_entities', grace)).toMatchObject({ replayed: true, output: grace })
    },
  )

  test('G10 server-everything passes progress, images, structured content, resources and prompts', async () => {
    const project = createProject()
    const tools = {
      echo: READ,
      'get-tiny-image': READ,
      'get-structured-content': { ...READ, keep: ['temperature'] },
      'trigger-long-running-operation': READ,
    }
    const everything = { ...realServer('everything'), prefix: 'all_', resources: true, prompts: true, tools }
    const { url, audit } = await project.start({ servers: { everything } })
    const { call, client, names } = await connect(era, url)

    expect(await names()).toHaveLength(5)
    expect((await call('all_echo', { message: 'hi' })).output).toBe('Echo: hi')
    expect((await call('all_get-tiny-image')).result.content.map(({ type }) => type)).toEqual(['text', 'image'])
    const weather = await call('all_get-structured-content', { location: 'Chicago' })
    expect(weather.result.structuredContent).toEqual({ temperature: expect.any(Number) })
    expect(JSON.stringify(weather.result)).not.toContain('humidity')

    const steps = []
    const onprogress = ({ progress }) => steps.push(progress)
    await call('all_trigger-long-running-operation', { duration: 0.3, steps: 3 }, { onprogress })
    // The SDKs drop a notification that arrives together with the result, so the last step may be missing.
    expect(steps).toEqual([1, 2, 3].slice(0, Math.max(steps.length, 1)))

    const [{ uri }] = (await client.listResources()).resources
    expect((await client.readResource({ uri })).contents[0].uri).toBe(uri)
    await expect(client.readResource({ uri: 'demo://none' })).rejects.toMatchObject({ code: -32602 })
    const prompt = await client.getPrompt({ name: 'all_args-prompt', arguments: { city: 'Lyon' } })
    expect(prompt.messages[0].content.text).toContain('Lyon')
    const succeeded = (await audit()).filter(({ status }) => status === 'succeeded').map(({ tool }) => tool)
    expect(succeeded).toEqual(expect.arrayContaining(['everything:resources/read', 'everything:prompts/get']))
    await expect(call('everything:resources/list')).rejects.toMatchObject({ code: -32602 })
  })
})
