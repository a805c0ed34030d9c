import { Readable } from 'node:stream'
import { gzipSync } from 'node:zlib'
import { describe, expect, it, vi } from 'vitest'
import { causeOf, pretendInternet, publicAddress } from './loopback.js'

const api = { origins: ['http://api.test'] }
const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 5 })

describe('as a standard fetch', () => {
  it('returns a global Response', async () => {
    const net = await pretendInternet((_, response) => {
      response.writeHead(201, 'Made', { 'set-cookie': ['a=1', 'b=2'], 'content-encoding': 'gzip' })
      response.end(gzipSync('{"id":7}'))
    })
    const response = await net.open(api).fetch(new URL('http://api.test/a?b=1#c'))
    expect(response).toBeInstanceOf(Response)
    expect(response.headers.getSetCookie()).toEqual(['a=1', 'b=2'])
    for (const copy of [response.clone(), response]) {
      expect([copy.status, copy.statusText, copy.ok, copy.url]).toEqual([201, 'Made', true, 'http://api.test/a?b=1'])
      expect(await copy.json()).toEqual({ id: 7 })
    }
  })

  it.each([204, 304, 401, 500, 999])('passes on status %i', async (status) => {
    const net = await pretendInternet((_, response) => response.writeHead(status).end())
    const response = await net
      .open(api)
      .fetch('http://api.test', { method: 'POST', body: new Blob(['x']).stream(), duplex: 'half' })
    expect([response.status, response.ok, await response.text()]).toEqual([status, status === 204, ''])
    expect(net.requests).toHaveLength(1)
  })

  it('takes a Request, Headers, FormData and streams', async () => {
    const net = await pretendInternet()
    const { fetch } = net.open(api)
    const form = new FormData()
    form.set('file', new Blob(['héllo']), 'a.txt')
    const headers = new Headers({ 'x-key': 'k', 'content-length': '3' })
    await fetch(new Request('http://api.test', { method: 'PUT', body: 'one', headers }))
    await fetch('http://api.test', { method: 'POST', body: form })
    await fetch('http://api.test', { method: 'POST', body: new Blob(['web']).stream(), duplex: 'half' })
    await fetch('http://api.test', { method: 'POST', body: Readable.from([Buffer.from('node')]), duplex: 'half' })

    const [request, multipart, web, node] = net.requests
    expect(request).toMatchObject({ method: 'PUT', headers: { 'x-key': 'k', 'content-length': '3' } })
    expect([request, web, node].map(({ body }) => String(body))).toEqual(['one', 'web', 'node'])
    expect(web.headers['transfer-encoding']).toBe('chunked')
    const sent = await new Response(multipart.body, { headers: multipart.headers }).formData()
    expect(await sent.get('file').text()).toBe('héllo')
  })

  it('streams a response, and lets go of the socket when the reader cancels', async () => {
    const net = await pretendInternet((_, response) => response.write('first'))
    const reader = (await net.open(api).fetch('http://api.test')).body.getReader()
    expect(Buffer.from((await reader.read()).value).toString()).toBe('first')
    await reader.cancel()
    await eventually(() => expect(net.sockets[0].destroyed).toBe(true))
  })

  it("rejects with the reason of the request's own signal", async () => {
    const stop = new AbortController()
    const net = await pretendInternet(() => stop.abort('enough'))
    const run = net.open(api)
    await expect(run.fetch('http://api.test', { signal: stop.signal })).rejects.toBe('enough')
    await expect(run.fetch('http://api.test', { signal: stop.signal })).rejects.toBe('enough')
    expect([net.requests.length, run.refusals]).toEqual([1, []])
  })

  it('does not pretend to check integrity', async () => {
    const net = await pretendInternet()
    await expect(net.open(api).fetch('http://api.test', { integrity: 'sha256-x' })).rejects.toThrow('integrity')
  })
})

describe('reach', () => {
  it('[G8] refuses another origin before any lookup, and records only the origin', async () => {
    const net = await pretendInternet()
    const run = net.open(api)
    const sending = run.fetch('http://me:hush@evil.test/hush?key=hush', { method: 'POST', body: 'hush' })
    expect(await causeOf(sending)).toBe('origin_not_allowed')
    expect(run.refusals).toEqual([
      { cause: 'origin_not_allowed', message: 'The origin "http://evil.test" is not one that this tool may reach.' },
    ])
    expect([net.lookups, net.dialed, run.mayHaveChanged]).toEqual([[], [], false])
  })

  it('[G8] refuses an undeclared method', async () => {
    const net = await pretendInternet()
    const run = net.open({ ...api, methods: ['get'] })
    expect(await causeOf(run.fetch(new Request('http://api.test', { method: 'DELETE' })))).toBe('method_not_allowed')
    expect(net.dialed).toEqual([])
    expect((await run.fetch('http://api.test')).ok).toBe(true)
  })

  it.each(['http://inside.test', 'http://0x7f.1', 'http://[::ffff:10.0.0.1]'])('[G8] never dials %s', async (url) => {
    const net = await pretendInternet()
    net.names.set('inside.test', [publicAddress, '10.0.0.1'])
    const run = net.open({ origins: ['http://*'] })
    expect(await causeOf(run.fetch(url, { method: 'POST', body: 'x' }))).toBe('private_address')
    expect([net.dialed, run.mayHaveChanged, run.refusals.length]).toEqual([[], false, 1])
  })

  it('[G8] dials the address that it checked, and checks again for each connection', async () => {
    const net = await pretendInternet((_, response) => response.setHeader('connection', 'close').end())
    const run = net.open(api)
    await (await run.fetch('http://api.test')).text()
    expect([net.lookups, net.dialed]).toEqual([['api.test'], [{ addresses: [publicAddress], port: 80 }]])
    net.names.set('api.test', ['10.0.0.1'])
    expect(await causeOf(run.fetch('http://api.test'))).toBe('private_address')
    expect(net.dialed).toHaveLength(1)
  })

  it('[G8] ignores a dispatcher and a Host header', async () => {
    const net = await pretendInternet()
    const dispatcher = { dispatch: vi.fn() }
    const init = { dispatcher, headers: { Host: 'admin.test' } }
    const { fetch } = net.open(api)
    await fetch('http://api.test', init)
    await fetch(new Request('http://api.test', init))
    expect(net.requests.map(({ headers }) => headers.host)).toEqual(['api.test', 'api.test'])
    expect(dispatcher.dispatch).not.toHaveBeenCalled()
  })

  it('keeps a bounded list of distinct refusals', async () => {
    const run = (await pretendInternet()).open(api)
    for (let n = 0; n < 100; n++) await causeOf(run.fetch(`http://host${n >> 1}.test`))
    expect(new Set(run.refusals.map(({ message }) => message)).size).toBe(20)
    expect(run.refusals).toHaveLength(20)
  })
})

describe('caps', () => {
  it('[G8] counts a response after decompression', async () => {
    const net = await pretendInternet((request, response) => {
      response.setHeader('content-encoding', 'gzip').end(gzipSync(Buffer.alloc(Number(request.url.slice(1)))))
    })
    const run = net.open({ ...api, maxResponseBytes: 100_000 })
    expect((await (await run.fetch('http://api.test/100000')).arrayBuffer()).byteLength).toBe(100_000)
    expect(await causeOf((await run.fetch('http://api.test/100001')).text())).toBe('response_too_large')
    expect(run.refusals.map(({ cause }) => cause)).toEqual(['response_too_large'])
  })

  it.each([
    ['headers', () => {}],
    ['body', (_, response) => response.write('x')],
  ])('[G8] gives up on a server that stalls in its %s', async (_, handle) => {
    const run = (await pretendInternet(handle)).open({ ...api, timeoutMs: 150 })
    expect(await causeOf(run.fetch('http://api.test').then((response) => response.text()))).toBe('request_timeout')
    expect(run.refusals.map(({ cause }) => cause)).toEqual(['request_timeout'])
  })

  it('[G8] gives up on a stalled lookup or upload', async () => {
    const net = await pretendInternet()
    net.names.set('api.test', new Promise(() => {}))
    const run = net.open({ ...api, timeoutMs: 50 })
    expect(await causeOf(run.fetch('http://api.test', { method: 'POST' }))).toBe('request_timeout')
    const endless = new Request('http://api.test', { method: 'POST', body: new ReadableStream(), duplex: 'half' })
    expect(await causeOf(run.fetch(endless))).toBe('request_timeout')
    expect(run.mayHaveChanged).toBe(false)
  })
})

describe('the life of a run', () => {
  it('[G8] may have changed something only once an unsafe method could reach a server', async () => {
    const net = await pretendInternet((request, response) =>
      request.method === 'GET' ? response.end() : response.destroy(),
    )
    const run = net.open(api)
    await (await run.fetch('http://api.test')).text()
    expect(run.mayHaveChanged).toBe(false)
    for (const each of [run, net.open(api)]) {
      await expect(each.fetch('http://api.test', { method: 'POST' })).rejects.toThrow('fetch failed')
      expect(each.mayHaveChanged).toBe(true)
    }
  })

  it('[G8] refuses use after close, and frees its sockets', async () => {
    const net = await pretendInternet((_, response) => response.write('x'))
    const run = net.open(api)
    const reading = causeOf((await run.fetch('http://api.test')).text())
    run.close()
    expect([await reading, await causeOf(run.fetch('http://api.test'))]).toEqual(['call_ended', 'call_ended'])
    expect([net.requests.length, net.sockets.every((socket) => socket.destroyed)]).toEqual([1, true])
  })

  it('[G8] sends nothing that was still waiting for an address at close', async () => {
    const net = await pretendInternet()
    let answer
    net.names.set(
      'api.test',
      new Promise((resolve) => {
        answer = resolve
      }),
    )
    const run = net.open(api)
    const sending = causeOf(run.fetch('http://api.test', { method: 'POST' }))
    await eventually(() => expect(net.lookups).toHaveLength(1))
    run.close()
    answer([publicAddress])
    expect(await sending).toBe('call_ended')
    await new Promise(setImmediate)
    expect([net.dialed, run.mayHaveChanged]).toEqual([[], false])
  })

  it('stops with the call', async () => {
    const call = new AbortController()
    const net = await pretendInternet(() => call.abort('deadline'))
    await expect(net.open(api, call.signal).fetch('http://api.test')).rejects.toBe('deadline')
    await expect(net.open(api, call.signal).fetch('http://api.test')).rejects.toBe('deadline')
    expect(net.requests).toHaveLength(1)
  })
})
