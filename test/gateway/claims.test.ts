import { expect, test } from 'vitest'
import { jwtOptionsOf } from '../../src/gateway/claims.js'

test('G2: an address that its provider marks as unverified is no identity', () => {
  const claims = { id: 'email', tenantId: 'org', roles: 'roles', attributes: {} }
  const { actor } = jwtOptionsOf({ issuer: 'https://id.example.com', audience: 'https://mcp.example.com', claims })
  const token = { email: 'manager@example.com', org: 'blue', roles: ['manager'] }
  expect(actor({ ...token, email_verified: true })).toMatchObject({ id: 'manager@example.com', roles: ['manager'] })
  expect(actor({ ...token, email_verified: false })).toBeUndefined()
  expect(actor({ ...token, email_verified: 'false' })).toBeUndefined()
})
