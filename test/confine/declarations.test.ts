import { expect, it } from 'vitest'
import { prepareConfinement, refusalBehind } from '../../src/confine/confinement.js'
import { causeOf, openRun, pretendInternet } from './loopback.js'

const network = (extra) => ({ network: { origins: ['https://api.test'], ...extra } })
const origin = (text) => network({ origins: [text] })

it.each([
  [{ network: null }, 'network must be an object'],
  [{ network: { origin: ['https://api.test'] } }, 'network has no key "origin"'],
  [network({ origins: 'https://api.test' }), 'network.origins must be a list'],
  [network({ origins: [] }), 'network.origins must be a list'],
  [origin('api.test'), 'network.origins[0] must start with https://'],
  [origin('*'), 'must start with https://'],
  [origin('https://api.test/v1'), 'must have no path'],
  [origin('https://me:pw@api.test'), 'userinfo'],
  [origin('https://*api.test'), 'whole first label'],
  [origin('https://%2A'), 'invalid host'],
  [origin('https://.api.test'), 'for subdomains'],
  [origin('https://*.10.0.0.1'), 'before an address'],
  [origin('https://api.test:70000'), 'invalid host or port'],
  [network({ methods: ['GET, POST'] }), 'not a method'],
  [network({ unsafePrivateAddresses: 'false' }), 'unsafePrivateAddresses'],
  [network({ unsafePrivateAddresses: ['10/8'] }), 'not a range'],
  [network({ timeoutMs: Number.POSITIVE_INFINITY }), 'network.timeoutMs must be a whole number'],
  [network({ maxResponseBytes: '1mb' }), 'network.maxResponseBytes'],
  [{ files: { root: '' } }, 'files.root'],
  [{ files: { root: '~/reports' } }, 'only a shell expands'],
  [{ files: { root: '.', access: 'rw' } }, 'files.access'],
  [{ files: { root: '.', acess: 'write' } }, 'files has no key "acess"'],
])('names the mistake in %j', (declared, words) => {
  const mistake = expect.objectContaining({ code: 'invalid_tool', message: expect.stringContaining(words) })
  expect(() => prepareConfinement(declared)).toThrow(mistake)
})

it('[G8] gives a tool only what it declares', () => {
  expect(openRun({})).not.toHaveProperty('fetch')
  expect(openRun(network({}))).not.toHaveProperty('files')
  expect(openRun({ files: { root: '.' } })).not.toHaveProperty('fetch')
})

it('[G8] is not widened by a later change to the declaration', async () => {
  const policy = { origins: ['http://api.test'] }
  const run = (await pretendInternet()).open(policy)
  policy.origins.push('http://evil.test')
  expect(await causeOf(run.fetch('http://evil.test'))).toBe('origin_not_allowed')
})

it('finds a refusal under the errors that wrap it, and nowhere else', async () => {
  const run = (await pretendInternet()).open({ origins: ['http://api.test'] })
  const error = await run.fetch('http://evil.test').catch((error) => error)
  const wrapped = new Error('Connection error.', { cause: new TypeError('fetch failed', { cause: error }) })
  expect(refusalBehind(wrapped)).toEqual({ cause: 'origin_not_allowed', message: error.message })

  const loop = new Error('loop')
  loop.cause = loop
  for (const other of [loop, null, 'text', { name: error.name, code: error.code }]) {
    expect(refusalBehind(other)).toBeUndefined()
  }
})
