import { createConsole } from 'callseal/console'
import { Hono } from 'hono'
import { describe, expect, test } from 'vitest'
import { openBank, openDesk, people, resolveActor } from './desk.js'

describe('who sees and does what', () => {
  test('every endpoint needs a signed-in person', async () => {
    const { api, ask, recorded } = await openDesk()
    const { operationId, approval } = await ask(200)
    const reads = ['/session', '/tools', '/operations', `/operations/${operationId}`, '/audit', '/audit/export']
    for (const path of reads) expect(await api('nobody', path)).toMatchObject({ http: 401 })
    expect((await api('nobody', `/operations/${operationId}/approve`, { digest: approval.digest })).http).toBe(401)
    expect(await recorded('approved')).toEqual([])
  })

  test('a request shows only to its requester and those who may decide it', async () => {
    const { api, ask } = await openDesk()
    const { operationId } = await ask(200)
    const actions = async (user) => (await api(user, '/operations')).operations.map((each) => each.actions)
    expect(await actions('agent')).toEqual([['reject']])
    expect(await actions('manager')).toEqual([['approve', 'reject']])
    const missing = await api('manager', `/operations/op_${'0'.repeat(32)}`)
    for (const user of ['colleague', 'operator', 'outsider']) {
      expect(await actions(user)).toEqual([])
      expect(await api(user, `/operations/${operationId}`)).toEqual({ ...missing, http: 404 })
    }
  })

  test.each([
    ['outsider', 404, 'not_found'],
    ['colleague', 404, 'not_eligible'],
    ['agent', 403, 'not_eligible'],
  ])('G5: an approval by the %s is refused and audited', async (user, http, code) => {
    const { api, ask, bank, recorded } = await openDesk({ resolveActor })
    const { operationId, approval } = await ask(200)
    expect((await api(user, `/operations/${operationId}/approve`, { digest: approval.digest })).http).toBe(http)
    expect(await recorded('decision_refused')).toMatchObject([{ code }])
    expect((await api('manager', `/operations/${operationId}/run`, {})).error.code).toBe('not_runnable')
    expect(bank.paid).toEqual([])
  })

  test('the requester alone confirms, and nobody is shown the result or their attributes', async () => {
    const { api, ask, bank } = await openDesk({ resolveActor })
    const { operationId, approval } = await ask(13)
    expect((await api('manager', '/operations')).operations).toEqual([])
    const answer = await api('agent', `/operations/${operationId}/approve`, { digest: approval.digest })
    expect(answer.stage).toBe('succeeded')
    expect(JSON.stringify(answer)).not.toMatch(/private-receipt|north/)
    expect(bank.paid).toEqual([13])
  })

  test('a run that cannot start keeps its approval, says why, and can be started again', async () => {
    const { api, ask, bank } = await openDesk({ resolveActor })
    const { operationId, approval } = await ask(200)
    bank.isDown = true
    const answer = await api('manager', `/operations/${operationId}/approve`, { digest: approval.digest })
    expect(answer).toMatchObject({ stage: 'approved', actions: ['run', 'reject'], note: expect.any(String) })
    bank.isDown = false
    expect((await api('manager', `/operations/${operationId}/run`, {})).stage).toBe('succeeded')
    expect(bank.paid).toEqual([200])
  })

  test('the audit, the tools and settling need a role, and by default nobody has it', async () => {
    for (const [user, options] of [['manager'], ['agent'], ['operator', { access: undefined }]]) {
      const { api, loseReply, gate } = await openDesk({}, options)
      const { operationId } = await loseReply()
      for (const path of ['/tools', '/audit', '/audit/export', '/audit/chain', '/audit/tally']) {
        expect((await api(user, path)).http).toBe(403)
      }
      for (const path of [
        '/audit/verify',
        `/operations/${operationId}/reconcile`,
        `/operations/${operationId}/settle`,
      ]) {
        expect((await api(user, path, { status: 'failed', reason: 'No.' })).http).toBe(403)
      }
      expect((await gate.operations.get(operationId)).status).toBe('unknown')
    }
  })

  test("reconciling ends an unknown outcome, but not another tenant's", async () => {
    const { api, loseReply, bank } = await openDesk()
    const { operationId } = await loseReply()
    bank.found = { receipt: 'r_1' }
    expect((await api('outsider', `/operations/${operationId}/reconcile`, {})).http).toBe(404)
    expect((await api('outsider', `/operations/${operationId}/settle`, { status: 'failed', reason: 'No.' })).http).toBe(
      404,
    )
    expect((await api('operator', `/operations/${operationId}/reconcile`, {})).stage).toBe('succeeded')
  })

  test('G6: a finding about an earlier attempt settles nothing', async () => {
    const { api, loseReply, gate, bank } = await openDesk()
    const { operationId } = await loseReply()
    const { attempt } = await api('operator', `/operations/${operationId}`)
    await gate.settle(operationId, { by: people.operator, status: 'failed', reason: 'Not on the statement.' })
    await loseReply()
    const finding = { status: 'failed', reason: 'Not on the statement.' }
    const settle = (attempt) => api('operator', `/operations/${operationId}/settle`, { ...finding, attempt })
    expect(await settle(attempt)).toMatchObject({ http: 409, error: { code: 'sent_again' } })
    expect((await loseReply()).status).toBe('unknown')
    expect(bank.paid).toEqual([20, 20])
    expect((await settle(attempt + 1)).stage).toBe('failed')
  })

  test('a long inbox comes in pages, with nothing lost', async () => {
    const { api, ask } = await openDesk({ limits: { maxPendingPerActor: 200 } })
    const asked = await Promise.all(Array.from({ length: 130 }, (_, index) => ask(100 + index)))
    const first = await api('manager', '/operations')
    const second = await api('manager', `/operations?after=${first.next}`)
    const ids = (list) => list.map(({ operationId }) => operationId).sort()
    expect([first.operations.length, second.next]).toEqual([100, undefined])
    expect(ids([...first.operations, ...second.operations])).toEqual(ids(asked))
  })
})

describe('guards', () => {
  test.each([
    [{ origin: 'https://elsewhere.test' }, 403],
    [{ origin: 'null' }, 403],
    [{ 'sec-fetch-site': 'same-site' }, 403],
    [{ 'content-type': 'text/plain' }, 415],
    [{ 'content-type': 'application/x-www-form-urlencoded' }, 415],
  ])('a change sent with %o is refused', async (headers, http) => {
    const { api, ask, recorded } = await openDesk()
    const { operationId, approval } = await ask(200)
    const answer = await api('manager', `/operations/${operationId}/approve`, { digest: approval.digest }, headers)
    expect(answer.http).toBe(http)
    expect(await recorded('approved')).toEqual([])
  })

  test('it answers under its own name only, with or without its base path, and may not be framed', async () => {
    const { gate } = openBank()
    const url = 'https://app.test/reviews/'
    const reviews = createConsole(gate, { url, signIn: () => people.manager, allowedHosts: ['inner:8080'] })
    const get = (address) => reviews.fetch(new Request(address))
    expect((await get('https://rebound.test/reviews/api/session')).status).toBe(421)
    expect((await get('http://inner:8080/reviews/api/session')).status).toBe(200)
    const stripping = new Hono().mount('/reviews', reviews.fetch)
    expect((await stripping.request('https://app.test/reviews/api/session')).status).toBe(200)
    for (const path of ['', '/', '/api/session', '/missing', '/assets/main.js']) {
      const { headers, status } = await get(`https://app.test/reviews${path}`)
      expect(status).toBe(path === '/missing' ? 404 : 200)
      expect(headers.get('content-security-policy')).toMatch(/^default-src 'none'.*frame-ancestors 'none'/)
    }
  })

  test.each([
    ['{', 400],
    ['{"status":"failed"}', 400],
    ['{"status":"failed","status":"succeeded","reason":"x"}', 400],
    ['{"status":"succeeded","reason":"x","output":{"id":9007199254740993}}', 400],
    [`{"status":"failed","reason":"${'x'.repeat(1_001)}"}`, 400],
    [`{"status":"failed","reason":"${'x'.repeat(1_100_000)}"}`, 413],
  ])('bad body %# settles nothing', async (body, http) => {
    const { api, loseReply, recorded } = await openDesk()
    const { operationId } = await loseReply()
    expect((await api('operator', `/operations/${operationId}/settle`, body)).http).toBe(http)
    expect(await recorded('settled')).toEqual([])
  })

  test('a body of unstated length is read, up to the limit', async () => {
    const { url, ask } = await openDesk()
    const { operationId } = await ask(200)
    const reject = (reason) =>
      fetch(`${url}/api/operations/${operationId}/reject`, {
        method: 'POST',
        headers: { cookie: 'user=manager', 'content-type': 'application/json' },
        body: new Blob([JSON.stringify({ reason })]).stream(),
        duplex: 'half',
      })
    expect((await reject('No.')).status).toBe(200)
    expect((await reject('x'.repeat(1_100_000))).status).toBe(413)
  })

  test("a sign-in function that throws lets nobody in, and its error stays in the server's log", async () => {
    const { api, errors } = await openDesk({}, { signIn: () => Promise.reject(new Error('db at 10.0.0.7')) })
    const answer = await api('manager', '/operations')
    expect(answer).toEqual({ http: 500, error: { code: 'fault', message: 'The server failed. Its log says why.' } })
    expect(errors).toHaveLength(1)
  })

  test.each([
    [{ signIn: undefined }, 'needs `signIn`'],
    [{ url: 'http://app.test' }, 'https://'],
    [{ url: '/reviews' }, 'https://'],
    [{ acess: {} }, '`acess` is not an option'],
    [{ access: { audit: 'auditor' } }, 'lists of roles'],
    [{ webhook: { url: 'https://hooks.test', secret: 'hunter2' } }, 'whsec_'],
  ])('%o is a mistake', (options, message) => {
    const { gate } = openBank()
    expect(() => createConsole(gate, { url: 'https://app.test', signIn: 'link', ...options })).toThrow(message)
  })
})

describe('the audit', () => {
  test("is paged, filtered and counted, within the reader's tenant", async () => {
    const { api, ask } = await openDesk()
    for (const amount of [1, 2, 0]) await ask(amount)
    const first = await api('operator', '/audit?limit=3&tool=')
    const second = await api('operator', `/audit?limit=3&before=${first.next}`)
    expect([...first.events, ...second.events].map(({ seq }) => seq)).toEqual([5, 4, 3, 2, 1])
    expect(second.next).toBeUndefined()
    expect((await api('operator', '/audit?status=succeeded&actorId=agent')).events).toHaveLength(2)
    const { rows } = await api('operator', '/audit/tally?from=0&to=9000000000000&periodMs=9000000000000')
    expect(Object.fromEntries(rows.map(({ status, count }) => [status, count]))).toEqual({ succeeded: 2, refused: 1 })
    expect((await api('operator', '/audit/verify', {})).verification).toMatchObject({ ok: true, records: 5 })

    expect((await api('outsider', '/audit')).events).toEqual([])
    for (const query of ['?tenantId=blue', '?from=yesterday', '?limit=501', '/tally?from=0&to=9999&periodMs=1']) {
      expect((await api('outsider', `/audit${query}`)).http).toBe(400)
    }
  })

  test('exports every record, and no CSV cell is a formula', async () => {
    const { send, gate } = await openDesk()
    const names = ['=1+1', '+1', '-1', '@SUM(A1)', ' =1', '\t=1', 'a;=1', 'say "hé",\r\nok']
    const ids = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", '\\u0009=1', "a;'=1", 'say ""hé"",\\u000d\\u000aok']
    for (const id of names) await gate.caller({ actor: { ...people.agent, id } }).call({ name: 'missing' })

    const lines = (await (await send('operator', '/audit/export')).text()).trimEnd().split('\n')
    expect(lines.map((line) => JSON.parse(line))).toEqual(await gate.audit.list({ tenantId: 'blue' }))
    const csv = Buffer.from(await (await send('operator', '/audit/export?format=csv')).arrayBuffer()).toString()
    const [head, ...rows] = csv.trimEnd().split('\r\n')
    expect(head).toMatch(/^\ufeff"seq","time"/)
    expect(rows.map((row) => /"pay-bot","(.*?)","missing"/.exec(row)[1])).toEqual(ids)
  })
})
