import { type Command, InvalidArgumentError } from 'commander'
import type { Manifest } from '../gateway/manifest/types.js'
import { usageError } from './failure.js'
import { addIdentityOptions, addLedgerOptions, openOperating } from './operate.js'

const DEFAULT_PORT = 4780

export function readPort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text)
  throw new InvalidArgumentError('Expected a port from 0 to 65535.')
}

export function refusePlainHttp(host: string, manifest?: Manifest): void {
  if (['127.0.0.1', 'localhost', '::1', '[::1]'].includes(host) || manifest?.console?.url) return
  throw usageError('Beyond loopback the console needs TLS. Put it behind a proxy, and set console.url to its address.')
}

export function addConsoleCommand(program: Command): void {
  const command = program
    .command('console')
    .description("serve the reviewers' console, and print its sign-in link")
    .option('--port <port>', 'the port to listen on; 0 picks a free one', readPort, DEFAULT_PORT)
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1; any other needs console.url)')
  addIdentityOptions(addLedgerOptions(command)).action(run)
}

async function run({ port, host, store }: { port: number; host?: string; store?: string }, command: Command) {
  // A manifest's console may be started before its gateway has ever run. A path that was typed may be a slip.
  const { gate, manifest, people } = await openOperating(command, { create: store === undefined })
  let stopFollowing: (() => void) | undefined
  try {
    if (host) refusePlainHttp(host, manifest)
    const [{ serveConsole }, { followPinnedTools }] = await Promise.all([
      import('./console/serve.js'),
      import('./console/pinned-tools.js'),
    ])
    const linked = manifest?.console?.oidc ? [] : await people()
    stopFollowing = manifest && followPinnedTools(gate, manifest)
    await serveConsole({ gate, manifest, people: linked }, port, host)
  } finally {
    stopFollowing?.()
    await gate.close()
  }
}
