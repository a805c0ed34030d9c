import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'

interface Link {
  readonly client: Socket
  readonly server: Socket
  onAnswer?: () => void
}

/** What happens to a connection's next message. It passes the message on by calling `send`. */
type Trap = (link: Link, send: () => void) => void

/** A proxy on loopback, whose connections can be made to drop or stall. */
export async function startProxy(port: number, host = '127.0.0.1') {
  const links = new Set<Link>()
  const traps: { phrase: string; spring: Trap }[] = []
  const cut = (link: Link) => {
    links.delete(link)
    link.client.destroy()
    link.server.destroy()
  }
  const stall = ({ client, server }: Link, ms: number) => {
    for (const socket of [client, server]) socket.cork()
    setTimeout(() => [client, server].map((socket) => socket.uncork()), ms).unref()
  }

  const proxy = createServer({ noDelay: true }, (client) => {
    const link: Link = { client, server: connect({ port, host, noDelay: true }) }
    links.add(link)
    client.on('data', (chunk) => {
      const place = traps.findIndex(({ phrase }) => chunk.includes(phrase))
      const send = () => void link.server.write(chunk)
      if (place < 0) send()
      else traps.splice(place, 1)[0]?.spring(link, send)
    })
    link.server.on('data', (chunk) => {
      link.onAnswer?.()
      link.onAnswer = undefined
      client.write(chunk)
    })
    for (const socket of [client, link.server]) socket.on('error', () => {})
    client.on('close', () => cut(link))
    // What the server said last still arrives, unless the connection is stalled.
    link.server.on('close', () => (client.writableCorked ? undefined : client.end()))
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')

  /** Resolves when a message that holds `phrase` has been answered, and `act` has had the answer first. */
  const onAnswerTo = (phrase: string, act: (link: Link) => void) =>
    new Promise<void>((resolve) => {
      const spring: Trap = (link, send) => {
        link.onAnswer = () => resolve(act(link))
        send()
      }
      traps.push({ phrase, spring })
    })

  return {
    port: (proxy.address() as AddressInfo).port,
    dropAll: () => [...links].map(cut).length,
    stallAll: (ms: number) => [...links].map((link) => stall(link, ms)).length,
    dropAnswerTo: (phrase: string) => onAnswerTo(phrase, cut),
    stallAnswerTo: (phrase: string, ms: number) => onAnswerTo(phrase, (link) => stall(link, ms)),
    /** Tells the client that the connection broke, and delivers its message `ms` later all the same. */
    deliverAfterDrop: (phrase: string, ms: number) =>
      new Promise<void>((resolve) => {
        const spring: Trap = (link, send) => {
          link.client.removeAllListeners('close').destroy()
          link.onAnswer = () => resolve(cut(link))
          setTimeout(send, ms).unref()
        }
        traps.push({ phrase, spring })
      }),
    disarm: () => traps.splice(0).length,
    stop() {
      for (const link of links) cut(link)
      proxy.close()
    },
  }
}

export type Proxy = Awaited<ReturnType<typeof startProxy>>
