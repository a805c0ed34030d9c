import { type Command, InvalidArgumentError } from 'commander'
import type { Gateway } from '../gateway/start-gateway.js'
import { manifestOf } from './config.js'
import { usageError } from './failure.js'
import { openStore } from './open-store.js'
import { warn } from './terminal.js'

interface Flags {
  readonly http?: number
  readonly host?: string
  readonly allowHost?: string[]
  readonly allowOrigin?: string[]
}

const collect = (value: string, values: string[] = []) => [...values, value]
const log = (line: string) => warn(`callseal: ${line}`)

function readPort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text)
  throw new InvalidArgumentError('Expected a port from 0 to 65535.')
}

export function addGatewayCommand(program: Command): void {
  program
    .command('gateway')
    .description("serve the manifest's MCP servers behind the gate, on stdio or HTTP")
    .option('--http <port>', 'serve Streamable HTTP at /mcp on this port, in place of stdio', readPort)
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1; any other needs identity.jwt)')
    .option('--allow-host <name>', 'a further Host header to answer to; repeat it for more', collect)
    .option('--allow-origin <origin>', 'a site whose pages may call the gateway; repeat it for more', collect)
    .action(run)
}

async function run(flags: Flags, command: Command): Promise<void> {
  if (flags.http === undefined && (flags.host || flags.allowHost || flags.allowOrigin)) {
    throw usageError('--host, --allow-host and --allow-origin go with --http.')
  }
  const [manifest, { startGateway }] = await Promise.all([manifestOf(command), import('../gateway/start-gateway.js')])
  const gateway = await startGateway(manifest, { store: await openStore(manifest.store, { create: true }), log })
  try {
    // A second signal finds no listener, and ends the process at once.
    const signalled = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve))
    const server = await serve(gateway, flags)
    await Promise.race([server.closed, signalled])
  } finally {
    await gateway.close()
  }
}

async function serve(gateway: Gateway, { http: port, host, allowHost, allowOrigin }: Flags) {
  const tools = `${gateway.toolCount} ${gateway.toolCount === 1 ? 'tool' : 'tools'}`
  if (port === undefined) {
    const server = gateway.serveStdio()
    log(`Serving ${tools} on stdio.`)
    return server
  }
  const server = await gateway.serveHttp({ port, host, allowedHosts: allowHost, allowedOrigins: allowOrigin })
  log(`Serving ${tools} at ${server.url}`)
  return server
}
