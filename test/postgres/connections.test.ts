import { spawn } from 'node:child_process'
import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { startProxy } from '../../torture/proxy.js'
import { describePostgres, describeUnless, postgres } from '../stores.js'
import { clerk, payouts } from './payouts.js'
import { ended, findProgram, freePort, logged, serverFolder } from './server.js'

const NOTHING = { operations: [], tags: [], slots: [] }
const NO_CHANGES = { head: undefined, audit: [], operations: [], addedTags: [], removedTags: [], removedSlots: [] }

function atPort(location: string, port: number): string {
  return Object.assign(new URL(location), { hostname: '127.0.0.1', port }).href
}

async function behindProxy() {
  const location = await postgres.location()
  const { hostname, port } = new URL(location)
  const proxy = await startProxy(Number(port || 5432), hostname)
  const [direct, proxied] = [await postgres.open(location), await postgres.open(atPort(location, proxy.port))]
  onTestFinished(proxy.stop)
  await Promise.all([direct.clock(), proxied.clock()])
  return { location, proxy, direct, proxied }
}

const increment = (store, beforeWrite = () => {}) =>
  store.transact('blue', { ...NOTHING, slots: ['count'] }, ({ slots }) => {
    beforeWrite()
    const body = String(Number(slots[0]?.body ?? 0) + 1)
    return { ...NO_CHANGES, durable: true, slots: [{ name: 'count', expiresAt: null, body }] }
  })

describePostgres('A connection to PostgreSQL', () => {
  it('G6: that drops between a commit and its acknowledgement commits once, and runs nothing', async () => {
    const { proxy, proxied, location } = await behindProxy()
    const { send, paid } = payouts(proxied)
    void proxy.dropAnswerTo('write_tenants')
    await expect(send(5)).rejects.toMatchObject({ code: 'store_unavailable' })
    expect(paid).toEqual([])
    expect(await postgres.sql(location, 'SELECT state FROM operations')).toEqual([{ state: 'dispatched' }])
  })

  it('that drops during a read is replaced unnoticed', async () => {
    const { proxy, proxied } = await behindProxy()
    const dropped = proxy.dropAnswerTo('read_tenants')
    expect(await payouts(proxied).send(5)).toMatchObject({ status: 'succeeded' })
    await dropped
  })

  it("that stalls while it holds a tenant's lock loses the lock, and no update", async () => {
    const { proxy, direct, proxied, location } = await behindProxy()
    const hasRead = proxy.stallAnswerTo('read_tenants', 1_000)
    const hasLock = proxy.stallAnswerTo('pg_advisory_xact_lock', 100_000)
    const stalled = increment(proxied).catch(({ code }) => code)
    await hasRead
    // It loses the race to this, and so takes the lock, unless this machine is too busy to write within the second.
    await increment(direct)
    const tookLock = await Promise.race([hasLock.then(() => true), stalled.then(() => false)])
    await increment(direct)
    proxy.dropAll()
    expect(await stalled).toBe(tookLock ? 'store_unavailable' : undefined)
    expect(await postgres.sql(location, 'SELECT body FROM slots')).toEqual([{ body: tookLock ? '2' : '3' }])
  })

  it('G6: whose snapshot arrives late does not start a call that others may already have settled', async () => {
    const { proxy, proxied } = await behindProxy()
    const { send, paid } = payouts(proxied, [], {}, { budgets: undefined, timeoutMs: 100, settleAfterMs: 100 })
    void proxy.stallAnswerTo('read_tenants', 500)
    expect(await send(5)).toMatchObject({ status: 'failed' })
    expect(paid).toEqual([])
  })
})

describePostgres('Behind a pooler', () => {
  describeUnless(!findProgram('pgbouncer') && 'install pgbouncer.', 'PgBouncer in transaction mode', () => {
    it('G6, G7: instances migrate and race over two shared connections', async () => {
      const location = await postgres.location()
      const { hostname, port, pathname, username, password } = new URL(location)
      const [owner, listenPort] = [serverFolder(), await freePort()]
      const login = `user=${username} ${password && `password=${decodeURIComponent(password)}`}`
      const settings = [
        ...['[databases]', `${pathname.slice(1)} = host=${hostname} port=${port || 5432} ${login}`],
        ...['[pgbouncer]', 'listen_addr = 127.0.0.1', `listen_port = ${listenPort}`, 'unix_socket_dir ='],
        ...['auth_type = any', 'pool_mode = transaction', 'default_pool_size = 2', 'server_round_robin = 1'],
        // Wipes the session after every transaction, so that any reliance on one shows.
        'server_reset_query_always = 1',
      ]
      writeFileSync(join(owner.cwd, 'pgbouncer.ini'), settings.join('\n'))
      const pooler = spawn(String(findProgram('pgbouncer')), ['pgbouncer.ini'], owner)
      onTestFinished(() => ended(pooler, 'SIGKILL').then(() => rmSync(owner.cwd, { recursive: true })))
      await logged(pooler, 'process up')

      const paid: number[] = []
      const stores = await Promise.all(Array.from({ length: 6 }, () => postgres.open(atPort(location, listenPort))))
      const instances = stores.map((store) => payouts(store, paid))
      const calls = instances.flatMap(({ send }) =>
        Array.from({ length: 15 }, (_, index) => send(100, { idempotencyKey: `key_${index}` })),
      )
      const outcomes = await Promise.all(calls)
      expect(paid).toEqual(Array(10).fill(100))
      expect(outcomes.filter(({ status }) => status === 'succeeded')).toHaveLength(60)
      expect(outcomes.filter(({ code }) => code === 'limit_exceeded')).toHaveLength(30)
      expect(await instances[0].gate.audit.verify({ tenantId: clerk.tenantId })).toMatchObject({ ok: true })
    })
  })
})
