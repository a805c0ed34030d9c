import { createHash, generateKeyPairSync } from 'node:crypto'
import { grantVerifier, signedGrants } from 'callseal/grants'
import { decodeJwt, SignJWT, UnsecuredJWT } from 'jose'
import { expect, it } from 'vitest'

const { privateKey, publicKey } = generateKeyPairSync('ed25519')
const stranger = generateKeyPairSync('ed25519')
const publicPem = publicKey.export({ type: 'spki', format: 'pem' })
const issuedAt = Date.UTC(2027, 0, 1)
const common = { audience: 'payments', now: () => issuedAt }
const request = {
  scopes: ['orders:read', 'refunds:write'],
  purpose: 'execute',
  actor: { id: 'usr_204', tenantId: 'tenant_blue', roles: ['support_agent'] },
  service: 'support-bot',
  tool: 'refund_order',
  resources: ['order:7'],
  argumentDigest: createHash('sha256').update('{"amount":500,"order":"7"}').digest('hex'),
  idempotencyKey: 'key_1',
  signal: new AbortController().signal,
}
const needs = {
  scopes: ['refunds:write'],
  tool: 'refund_order',
  resource: 'order:7',
  args: { order: '7', amount: 500 },
}

const mint = async (options = {}, changes = {}) =>
  (await signedGrants({ privateKey, ...common, ...options })({ ...request, ...changes })).grant
const verify = (token, expected = needs, options = {}) =>
  grantVerifier({ publicKey, ...common, ...options })(token, expected)
const refusedAs = (words) => ({ code: 'invalid_grant', message: expect.stringContaining(words) })

it('[G8] names the one call that it was minted for', async () => {
  expect(await verify(await mint())).toEqual({
    id: expect.any(String),
    service: 'support-bot',
    actor: { id: 'usr_204', tenantId: 'tenant_blue' },
    tool: 'refund_order',
    purpose: 'execute',
    scopes: request.scopes,
    resources: ['order:7'],
    argumentDigest: request.argumentDigest,
    idempotencyKey: 'key_1',
    expiresAt: issuedAt + 60_000,
  })
})

it.each([
  [{ scopes: ['refunds:write', 'payouts:write'] }, 'lacks the scope "payouts:write"'],
  [{ tool: 'close_account' }, 'another tool'],
  [{ resource: 'order:8' }, 'another resource'],
  [{ resource: undefined }, 'another resource'],
  [{ args: { order: '7', amount: 50_000 } }, 'other arguments'],
  [{ args: { order: '7', amount: 500, to: 'me' } }, 'other arguments'],
  [{ args: { order: '7', amount: Number.NaN } }, 'other arguments'],
  [{ args: undefined }, 'other arguments'],
])('[G8] does not cover %j', async (change, words) => {
  await expect(verify(await mint(), { ...needs, ...change })).rejects.toMatchObject(refusedAs(words))
})

it('[G8] does not take an infinite number for null', async () => {
  const token = await mint({}, { argumentDigest: createHash('sha256').update('{"limit":null}').digest('hex') })
  await expect(verify(token, { scopes: [], args: { limit: null } })).resolves.toBeDefined()
  await expect(verify(token, { scopes: [], args: JSON.parse('{"limit":1e999}') })).rejects.toMatchObject(
    refusedAs('other arguments'),
  )
})

it('[G8] is good for one audience and one service', async () => {
  const forMail = await mint({ audience: ({ tool }) => (tool === 'send' ? 'mail' : 'payments') }, { tool: 'send' })
  await expect(verify(forMail)).rejects.toMatchObject(refusedAs('another audience'))
  expect((await verify(forMail, { scopes: [] }, { audience: 'mail' })).tool).toBe('send')
  await expect(verify(await mint(), needs, { service: 'other' })).rejects.toMatchObject(refusedAs('another service'))
})

it('[G8] expires', async () => {
  const token = await mint()
  await expect(verify(token, needs, { now: () => issuedAt + 64_000 })).resolves.toBeDefined()
  await expect(verify(token, needs, { now: () => issuedAt + 65_000 })).rejects.toMatchObject(refusedAs('expired'))
})

it('[G8] refuses what the key did not sign as a grant', async () => {
  const token = await mint()
  const claims = decodeJwt(token)
  const [header, , signature] = token.split('.')
  const altered = Buffer.from(JSON.stringify({ ...claims, sub: 'usr_1' })).toString('base64url')
  const typ = 'callseal-grant+jwt'
  for (const bad of [
    undefined,
    'text',
    `Bearer ${token}`,
    `${header}.${altered}.${signature}`,
    await mint({ privateKey: stranger.privateKey }),
    new UnsecuredJWT(claims).encode(),
    await new SignJWT(claims).setProtectedHeader({ alg: 'HS256', typ }).sign(Buffer.from(publicPem)),
    await new SignJWT(claims).setProtectedHeader({ alg: 'EdDSA', typ: 'JWT' }).sign(privateKey),
    await new SignJWT({ ...claims, exp: undefined }).setProtectedHeader({ alg: 'EdDSA', typ }).sign(privateKey),
  ]) {
    await expect(verify(bad)).rejects.toMatchObject({ code: 'invalid_grant' })
  }
})

it.each([
  ['ed25519', {}],
  ['ec', { namedCurve: 'P-256' }],
  ['ec', { namedCurve: 'P-384' }],
  ['ec', { namedCurve: 'P-521' }],
  ['rsa', { modulusLength: 2048 }],
])('takes %s %j keys as PEM text, beside an older key', async (type, details) => {
  const pair = generateKeyPairSync(type, details)
  const token = await mint({ privateKey: pair.privateKey.export({ type: 'pkcs8', format: 'pem' }) })
  const keys = [stranger.publicKey, pair.publicKey.export({ type: 'spki', format: 'pem' })]
  expect((await verify(token, needs, { publicKey: keys })).tool).toBe('refund_order')
})

it('takes a shared secret', async () => {
  const secret = 's'.repeat(32)
  const token = await mint({ privateKey: undefined, secret })
  expect((await verify(token, needs, { publicKey: undefined, secret: Buffer.from(secret) })).tool).toBe('refund_order')
  await expect(verify(token, needs, { publicKey: undefined, secret: 't'.repeat(32) })).rejects.toMatchObject(
    refusedAs('known key'),
  )
})

it.each([
  ['either privateKey or secret', () => mint({ privateKey: undefined })],
  ['must be a private key', () => mint({ privateKey: publicPem })],
  ['at least 32 bytes', () => mint({ privateKey: undefined, secret: 'short' })],
  ['audience', () => mint({ audience: undefined })],
  ['no key "expiresIn"', () => mint({ expiresIn: 5 })],
  ['expiresInMs', () => mint({ expiresInMs: 60 })],
  ['either publicKey or secret', () => verify('x', needs, { publicKey: [] })],
  ['holds a PEM key', () => verify('x', needs, { publicKey: undefined, secret: publicPem })],
  ['service', () => verify('x', needs, { service: undefined })],
  ['no key "resources"', () => verify('x', { scopes: [], resources: ['order:7'] })],
  ['scopes must list', () => verify('x', {})],
])('reports a mistake in its options: %s', async (words, attempt) => {
  await expect((async () => attempt())()).rejects.toMatchObject({
    code: 'invalid_option',
    message: expect.stringContaining(words),
  })
})
