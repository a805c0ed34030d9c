import { copyFileSync, readFileSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { expect, onTestFinished, test } from 'vitest'
import { scratchFolder } from '../manifest/shop.js'
import { callseal, NODE_ARGS } from './run.js'

test('examples/gateway: a large refund waits for the command line, and then runs once', async () => {
  const folder = scratchFolder()
  const config = join(folder, 'callseal.yaml')
  const manifest = readFileSync('examples/gateway/callseal.yaml', 'utf8')
  const server = JSON.stringify([resolve('examples/gateway/shop-server.js')])
  writeFileSync(config, `${manifest.replace('[shop-server.js]', server)}waitMs: 0\n`)
  copyFileSync('examples/gateway/callseal.lock.json', join(folder, 'callseal.lock.json'))
  const client = new Client({ name: 'test', version: '1' })
  const args = [...NODE_ARGS, 'gateway', '--config', config]
  await client.connect(new StdioClientTransport({ command: process.execPath, args, stderr: 'ignore' }))
  onTestFinished(() => client.close())
  const call = async (name, given) => JSON.stringify(await client.callTool({ name, arguments: given }))

  const names = (await client.listTools()).tools.map(({ name }) => name)
  expect(names).toEqual(expect.arrayContaining(['get_order', 'refund_order', 'save_report']))
  expect(names).not.toContain('delete_customer')
  const order = await call('get_order', { order_id: 'ord_1002' })
  expect(order).toContain('18000')
  expect(order).not.toContain('example.com')
  expect(await call('refund_order', { order_id: 'ord_1001', amount_minor: 4_501 })).toContain('More than the balance.')
  expect(await call('save_report', { path: config, text: '' })).toContain('denied')

  const refund = () => call('refund_order', { order_id: 'ord_1002', amount_minor: 9_000 })
  expect(await refund()).toContain('approval_required')
  const [{ operationId, digest }] = JSON.parse((await callseal('approvals', 'list', '--json', '--config', config)).out)
  expect((await callseal('approvals', 'approve', operationId, '--digest', digest, '--config', config)).code).toBe(0)
  for (const _ of [1, 2]) expect(await refund()).toContain('ref_1')
  expect(JSON.parse(readFileSync(join(folder, 'shop-data.json'), 'utf8'))).toMatchObject([{ request_id: operationId }])
  expect((await callseal('audit', 'verify', '--config', config)).code).toBe(0)
})
