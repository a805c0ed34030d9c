import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { rmSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { type Exchange, monotonic, type Random, type Reply, type Request } from './world.js'

const WORKERS = 4
const MAX_WAITING = 20
const here = (path: string) => fileURLToPath(new URL(path, import.meta.url))

/** Four worker processes, each replaced when it dies, and a log of all that they were asked and answered. */
export async function startFleet(settingsOf: (place: number) => object) {
  // Compiled once, since workers are started hundreds of times.
  const outfile = here(`../node_modules/.cache/torture-${process.pid}-${monotonic()}.mjs`)
  const banner = { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url)" }
  await build({ entryPoints: [here('worker.ts')], outfile, banner, bundle: true, platform: 'node', format: 'esm' })
  const exchanges: Exchange[] = []
  const crashes: string[] = []
  let lastId = 0
  let isStopping = false

  function startWorker(place: number) {
    const child = spawn(process.execPath, [outfile, JSON.stringify(settingsOf(place))])
    const waiting = new Map<number, (reply: Reply) => void>()
    const worker = { child, waiting, isReady: false, closed: once(child, 'close') }
    let complaints = ''
    child.stdin.on('error', () => {})
    child.stderr.on('data', (chunk) => {
      complaints += chunk
    })
    createInterface({ input: child.stdout }).on('line', (line) => {
      const { id, reply } = JSON.parse(line)
      worker.isReady = true
      waiting.get(id)?.(reply)
      waiting.delete(id)
    })
    child.on('close', (_, signal) => {
      worker.isReady = false
      if (signal !== 'SIGKILL') crashes.push(complaints)
      for (const answer of waiting.values()) answer({ status: 'silence' })
      if (!isStopping) workers[place] = startWorker(place)
    })
    return worker
  }

  const workers = Array.from({ length: WORKERS }, (_, place) => startWorker(place))
  const ready = () => workers.filter(({ isReady }) => isReady)

  async function anyWorker(random: Random) {
    while (ready().length === 0) {
      if (isStopping || crashes.length > 20) throw new Error(`No worker is running.\n${crashes.at(-1) ?? ''}`)
      await sleep(20)
    }
    // As a load balancer would, or every caller would soon be waiting for the one worker that is paused.
    const responsive = ready().filter(({ waiting }) => waiting.size < MAX_WAITING)
    return random.pick(responsive.length > 0 ? responsive : ready())
  }

  async function send(request: Request, random: Random): Promise<Reply> {
    const { child, waiting, isReady } = await anyWorker(random)
    if (!isReady) return send(request, random)
    const [id, sentAt] = [++lastId, monotonic()]
    child.stdin.write(`${JSON.stringify({ id, request })}\n`)
    const reply = await new Promise<Reply>((resolve) => waiting.set(id, resolve))
    exchanges.push({ id, sentAt, request, reply })
    return reply
  }

  return {
    exchanges,
    /** What each worker that died by itself said last. */
    crashes,
    send,
    async kill(random: Random) {
      // Otherwise, on a busy machine, they would be killed faster than they start.
      while (ready().length < WORKERS - 1 && crashes.length === 0) await sleep(20)
      const worker = await anyWorker(random)
      worker.isReady = false
      worker.child.kill('SIGKILL')
    },
    async pause(random: Random, ms: number) {
      const { child } = await anyWorker(random)
      child.kill('SIGSTOP')
      setTimeout(() => child.kill('SIGCONT'), ms).unref()
    },
    async stop() {
      isStopping = true
      for (const { child } of workers) child.kill('SIGKILL')
      await Promise.all(workers.map(({ closed }) => closed))
      rmSync(outfile, { force: true })
    },
  }
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>
