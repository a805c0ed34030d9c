import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { createMcpHandler, serveHttp } from 'callseal/mcp'
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose'
import { expect, onTestFinished, test, vi } from 'vitest'
import { connect, ERAS, rawCall, read } from './clients.js'
import { createProject, eventually, READ, user, WRITE } from './project.js'
import { serveShop } from './shop.js'

const [OLD, NEW] = ERAS
const AUDIENCE = 'https://mcp.example.com/mcp'
const PAY = '"arguments":{"amount":1}'

async function startIssuer() {
  const { publicKey, privateKey } = await generateKeyPair('ES256')
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] })
  const server = createServer(({ url }, response) => response.writeHead(url === '/keys' ? 200 : 500).end(keys))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const issuer = `http://127.0.0.1:${server.address().port}`
  const claims = { iss: issuer, aud: AUDIENCE, sub: 'usr_1', tenant_id: 'blue', exp: Date.now() / 1000 + 600 }
  const sign = (more = {}, key = privateKey) =>
    new SignJWT({ ...claims, ...more }).setProtectedHeader({ alg: 'ES256' }).sign(key)
  return { jwt: { issuer, audience: AUDIENCE, jwks: `${issuer}/keys` }, claims, sign }
}

/** A gateway with tokens, before the library's own server as its upstream. */
async function startBoth({ jwks } = {}, during = undefined) {
  const seen = []
  const identity = ({ headers }) => seen.push(...headers.values()) && user
  const shop = await serveShop({ identity }, during)
  const { jwt, ...issuer } = await startIssuer()
  const tools = { pay: WRITE, erase: { ...READ, roles: ['manager'] } }
  const project = createProject()
  const started = await project.start({
    identity: { jwt: { ...jwt, jwks: jwt.jwks + (jwks ?? ''), claims: { roles: 'realm.roles' } } },
    servers: { shop: { url: shop.url, headers: { authorization: 'Bearer for-the-shop' }, tools } },
  })
  return { shop, seen, jwt, project, ...issuer, ...started }
}

test.each(ERAS)('G2 the token decides the actor and the tools of the %s client, and goes no further', async (era) => {
  const { url, sign, seen, audit } = await startBoth()
  const token = await sign()
  const agent = await connect(era, url, { token })
  const boss = await connect(era, url, { token: await sign({ sub: 'usr_2', realm: { roles: ['manager'] } }) })
  expect(await agent.names()).toEqual(['pay', 'callseal_status'])
  expect(await boss.names()).toEqual(['pay', 'erase', 'callseal_status'])
  await expect(agent.call('erase', { amount: 1 })).rejects.toMatchObject({ code: -32602 })
  expect((await boss.call('pay', { amount: 1 })).output).toEqual({ amount: 1 })
  const events = await audit()
  expect(events.at(-1).actorId).toBe('usr_2')
  expect(seen).toContain('Bearer for-the-shop')
  expect(JSON.stringify([seen, events])).not.toContain(token)
})

test('G2 a faulty token gets 401 and the way to the metadata, and nothing runs', async () => {
  const { url, sign, claims, jwt, shop } = await startBoth()
  const stranger = await generateKeyPair('ES256')
  const faulty = await Promise.all([
    '',
    'not.a.token',
    new UnsecuredJWT(claims).encode(),
    sign({}, stranger.privateKey),
    sign({ aud: 'https://other.example.com' }),
    sign({ iss: 'https://other.example.com' }),
    sign({ exp: 1 }),
    sign({ exp: undefined }),
  ])
  const send = (token) => rawCall(url, 'pay', PAY, { authorization: `Bearer ${token}` })
  const path = '/.well-known/oauth-protected-resource/mcp'
  for (const token of faulty) {
    const { status, headers } = await send(token)
    expect(status).toBe(401)
    expect(headers.get('www-authenticate')).toContain(`resource_metadata="https://mcp.example.com${path}"`)
  }
  expect((await send(await sign({ tenant_id: undefined }))).status).toBe(403)
  expect(shop.effects).toEqual([])
  expect(await (await fetch(new URL(path, url))).json()).toMatchObject({
    resource: AUDIENCE,
    authorization_servers: [jwt.issuer],
  })
})

test('when the keys cannot be fetched the answer is 503, and the log says why', async () => {
  const { url, sign, project } = await startBoth({ jwks: '-broken' })
  expect((await rawCall(url, 'pay', PAY, { authorization: `Bearer ${await sign()}` })).status).toBe(503)
  expect(project.log.join()).toContain('could not be fetched')
})

test('G2 a session serves only the actor who opened it', async () => {
  const { url, sign } = await startBoth()
  const { transport } = await connect(OLD, url, { token: await sign() })
  const end = async (sub) => {
    const headers = { 'mcp-session-id': transport.sessionId, authorization: `Bearer ${await sign({ sub })}` }
    return (await fetch(url, { method: 'DELETE', headers })).status
  }
  expect([await end('usr_2'), await end('usr_1'), await end('usr_1')]).toEqual([404, 200, 404])
})

test('a call to an HTTP server that has gone fails unsent, and works when it is back', async () => {
  const { url, sign, shop } = await startBoth()
  const { call } = await connect(NEW, url, { token: await sign() })
  await shop.server.close()
  expect((await call('pay', { amount: 1 })).status).toBe('failed')
  const again = await serveShop({ port: Number(new URL(shop.url).port) })
  await eventually(async () => expect((await call('pay', { amount: 1 })).status).toBe('succeeded'))
  expect(again.effects).toHaveLength(1)
})

test('G6 a 2025 HTTP server: a lost session is renewed, and a stream that ends unanswered is unknown', async () => {
  let session = 1
  const calls = []
  const server = createServer(async (incoming, response) => {
    if (incoming.method !== 'POST') return response.writeHead(405).end()
    const { id, method, params } = JSON.parse(Buffer.concat(await incoming.toArray()))
    const headers = { 'content-type': 'application/json', 'mcp-session-id': session }
    const answer = (result) => response.writeHead(200, headers).end(JSON.stringify({ jsonrpc: '2.0', id, result }))
    if (method === 'initialize')
      return answer({ ...params, capabilities: { tools: {} }, serverInfo: params.clientInfo })
    if (incoming.headers['mcp-session-id'] !== String(session)) return response.writeHead(404).end()
    if (method === 'tools/list') return answer({ tools: [{ name: 'send', inputSchema: { type: 'object' } }] })
    if (method !== 'tools/call') return response.writeHead(202).end()
    calls.push(params.arguments)
    return params.arguments.cut
      ? response.writeHead(200, { 'content-type': 'text/event-stream' }).end()
      : answer({ content: [] })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const old = { url: `http://127.0.0.1:${server.address().port}`, tools: { send: WRITE } }
  const { call } = await connect(NEW, (await createProject().start({ servers: { old } })).url)

  session++
  expect((await call('send')).status).toBe('succeeded')
  expect(await call('send', { cut: true })).toMatchObject({ status: 'unknown', code: 'tool_error' })
  expect(calls).toEqual([{}, { cut: true }])
})

test('strange Host and Origin headers and large bodies are turned away', async () => {
  const allowed = { allowedHosts: ['MCP.internal'], allowedOrigins: ['https://app.example.com/'] }
  const { url, effects } = await serveShop({ ...allowed, maxBodyBytes: 1_000, fallback: () => new Response('other') })
  const post = async (headers, body = '{') => {
    const [response] = await once(request(url, { method: 'POST', headers, agent: false }).end(body), 'response')
    return response.resume().statusCode
  }
  expect(await post({ host: 'other.example.com' })).toBe(403)
  for (const origin of ['https://other.example.com', 'http://localhost:1', 'null']) {
    expect((await rawCall(url, 'pay', PAY, { origin })).status).toBe(403)
  }
  expect(await post({}, 'x'.repeat(1_001))).toBe(413)
  expect(await post({ 'transfer-encoding': 'chunked' }, 'x'.repeat(1_001))).toBe(413)
  expect(await post({ 'transfer-encoding': 'chunked' })).toBe(400)
  expect(await post({ host: 'mcp.internal:8080' })).toBe(400)
  expect(effects).toEqual([])

  const { headers } = await rawCall(url, 'pay', PAY, { origin: 'https://app.example.com' })
  expect(headers.get('access-control-allow-origin')).toBe('https://app.example.com')
  expect(effects).toHaveLength(1)
  expect(await (await fetch(new URL('/console', url))).text()).toBe('other')
})

test('unsafe or misspelt options are refused before anything listens', async () => {
  const { gate } = await serveShop()
  const serve = (options) => serveHttp(gate, { port: 0, identity: user, ...options })
  await expect(serve({ host: '0.0.0.0' })).rejects.toThrow(/loopback only/)
  await expect(serve({ waitMs: 60_000 })).rejects.toThrow(/waitMs/)
  await expect(serve({ allowedOrigin: [] })).rejects.toThrow(/not an option/)
  expect(() => createMcpHandler(gate, { identity: user })).toThrow(/loopback only/)
  const handler = createMcpHandler(gate, { identity: () => undefined })
  expect((await handler.fetch(new Request('http://localhost/anywhere'))).status).toBe(401)
})

test.each(ERAS)('a shutdown lets the %s client’s write finish and be answered', async (era) => {
  let finish
  const { url, server, effects } = await serveShop({}, () => new Promise((resolve) => (finish = resolve)))
  const paying = (await connect(era, url)).call('pay', { amount: 1 })
  await eventually(() => expect(effects).toHaveLength(1))
  const closing = server.close()
  finish()
  expect((await paying).status).toBe('succeeded')
  await closing
  await expect(fetch(url)).rejects.toThrow()
})

test('a fault of the gate goes to the log, and not to the client', async () => {
  const onError = vi.fn()
  const { url, gate } = await serveShop({ onError })
  expect(read((await (await rawCall(url, 'pay', PAY)).json()).result).status).toBe('succeeded')
  await gate.close()
  const { error } = await (await rawCall(url, 'pay', PAY)).json()
  expect(error).toEqual({ code: -32603, message: 'The server could not take the call, so it did not run.' })
  expect(onError.mock.lastCall[0].code).toBe('gate_closed')
})
