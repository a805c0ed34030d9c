import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { serveShop } from '../gateway/shop.js'
import { scratchFolder } from '../manifest/shop.js'
import { callseal } from './run.js'

const SECRET = 'hunter2'

async function init(mcpServers) {
  const folder = scratchFolder()
  writeFileSync(join(folder, 'mcp.json'), JSON.stringify({ mcpServers }))
  const file = join(folder, 'callseal.yaml')
  return { file, ...(await callseal('--config', file, 'init', join(folder, 'mcp.json'))) }
}

test('init lists a server over HTTP, and copies none of its headers', async () => {
  const { url, effects } = await serveShop()
  const { code, out, file } = await init({ shop: { url, headers: { 'X-Api-Key': SECRET } } })
  expect(code).toBe(0)
  expect(readFileSync(file, 'utf8')).toMatch(/SHOP_X_API_KEY.*erase:\s+effect: destructive/s)
  expect(readFileSync(file, 'utf8') + out).not.toContain(SECRET)
  expect(effects).toEqual([])
})

test('a password in a URL is refused without being printed', async () => {
  const { url } = await serveShop()
  const { code, err } = await init({ shop: { url: url.replace('//', `//me:${SECRET}@`) } })
  expect(code).toBe(2)
  expect(err).toContain('Authorization')
  expect(err).not.toContain(SECRET)
})

test.for([401, 404, 500])('a %i is reported by its status, since its page may repeat a secret', async (status) => {
  const server = createServer(({ headers }, response) => response.writeHead(status).end(JSON.stringify(headers)))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const url = `http://127.0.0.1:${server.address().port}/mcp`
  const { code, err } = await init({ shop: { url, headers: { 'X-Api-Key': SECRET } } })
  expect(code).toBe(2)
  expect(err).toContain(`HTTP ${status}`)
  expect(err).not.toContain(SECRET)
})
