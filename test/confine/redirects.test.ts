import { expect, it } from 'vitest'
import { causeOf, pretendInternet, redirector, via } from './loopback.js'

const both = { origins: ['http://api.test', 'http://cdn.test'] }
const secrets = { authorization: 'Bearer hush', cookie: 'hush', 'x-api-key': 'hush' }

it('follows a relative redirect with its headers', async () => {
  const net = await pretendInternet(redirector)
  const response = await net.open(both).fetch(via(302, '/café'), { headers: secrets })
  expect([response.url, response.redirected, await response.text()]).toEqual(['http://api.test/caf%C3%A9', true, 'ok'])
  expect(net.requests[1].headers).toMatchObject(secrets)
})

it.each([
  ['http://evil.test/', 'origin_not_allowed'],
  ['//api.test:8080/', 'origin_not_allowed'],
  ['http://cdn.test/', 'private_address'],
  ['http://me:pw@api.test/', 'invalid_url'],
  ['file:///etc/hosts', 'invalid_url'],
])('[G8] refuses a redirect to %s', async (to, cause) => {
  const net = await pretendInternet(redirector)
  net.names.set('cdn.test', ['169.254.169.254'])
  const run = net.open(both)
  expect(await causeOf(run.fetch(via(302, to)))).toBe(cause)
  expect([net.requests.length, run.refusals[0].cause]).toEqual([1, cause])
  expect(net.dialed.flatMap(({ addresses }) => addresses)).not.toContain('169.254.169.254')
})

it('[G8] drops every header that could be a credential at another origin, for good', async () => {
  const net = await pretendInternet(redirector)
  const thereAndBack = via(302, via(302, 'http://api.test/end', 'http://cdn.test'))
  await net.open(both).fetch(thereAndBack, { headers: { ...secrets, accept: 'text/csv' } })
  expect(
    net.requests.map(({ headers }) => [headers.host, headers.accept, JSON.stringify(headers).includes('hush')]),
  ).toEqual([
    ['api.test', 'text/csv', true],
    ['cdn.test', 'text/csv', false],
    ['api.test', 'text/csv', false],
  ])
})

it('[G8] sends no body on to another origin, and knows that the first may have acted', async () => {
  const net = await pretendInternet(redirector)
  const run = net.open(both)
  const sending = run.fetch(via(307, 'http://cdn.test/'), { method: 'POST', body: 'client_secret=hush' })
  expect(await causeOf(sending)).toBe('redirect_with_body')
  expect([net.requests.length, run.mayHaveChanged]).toEqual([1, true])
})

it.each([
  [301, 'POST', 'GET', ''],
  [302, 'PUT', 'PUT', 'data'],
  [303, 'PUT', 'GET', ''],
  [307, 'POST', 'POST', 'data'],
  [308, 'POST', 'POST', 'data'],
])('after %i, %s becomes %s', async (status, method, next, body) => {
  const net = await pretendInternet(redirector)
  await net.open(both).fetch(via(status, '/end'), { method, body: 'data' })
  const last = net.requests[1]
  expect([last.method, String(last.body), 'content-type' in last.headers]).toEqual([next, body, body !== ''])
})

it('cannot send a stream twice', async () => {
  const { fetch } = (await pretendInternet(redirector)).open(both)
  const sending = fetch(via(307, '/end'), { method: 'POST', body: new Blob(['x']).stream(), duplex: 'half' })
  expect(await causeOf(sending)).toBe('redirect_with_body')
})

it('[G8] checks the method that a redirect leads to', async () => {
  const { fetch } = (await pretendInternet(redirector)).open({ ...both, methods: ['POST'] })
  expect(await causeOf(fetch(via(303, '/end'), { method: 'POST' }))).toBe('method_not_allowed')
})

it('[G8] caps redirects', async () => {
  const { fetch } = (await pretendInternet(redirector)).open({ ...both, maxRedirects: 1 })
  expect((await fetch(via(302, '/end'))).ok).toBe(true)
  expect(await causeOf(fetch(via(302, via(302, '/end'))))).toBe('too_many_redirects')
})

it('honours the redirect option', async () => {
  const net = await pretendInternet(redirector)
  const { fetch } = net.open(both)
  const manual = await fetch(via(302, '/end'), { redirect: 'manual' })
  expect([manual.status, manual.headers.get('location')]).toEqual([302, '/end'])
  await expect(fetch(via(302, '/end'), { redirect: 'error' })).rejects.toThrow(TypeError)
  expect(net.requests).toHaveLength(2)
})
