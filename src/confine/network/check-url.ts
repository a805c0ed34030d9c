import type { NetworkPolicy } from '../../tool/reach.js'
import { ConfinementError, quote, type Refusal, refusalBehind } from '../refusal.js'
import { admitAddresses, admitUrl, readNetworkPolicy } from './rules.js'
import { systemWire, type Wire } from './wire.js'

/** Parsers disagree on backslashes, control characters, octal addresses and some Unicode names. */
function admitSpelling(text: string, url: URL): void {
  const written = /^[^/]*\/\/[^/?#]*/.exec(text)?.[0].replace(/[A-Z]/g, (letter) => letter.toLowerCase())
  const spellings = [url.origin, `${url.origin}:${url.protocol === 'https:' ? 443 : 80}`]
  if (written && spellings.includes(written) && !/\p{Cc}/u.test(text)) return
  const message = `Start the URL with exactly ${quote(url.origin)}, and leave out control characters.`
  throw new ConfinementError('invalid_url', message)
}

/**
 * The origin and address rules, for a URL that another program will fetch. That program resolves the name again and
 * follows its own redirects, so this is weaker than the scoped `fetch`. Throws `invalid_tool` for a faulty policy.
 */
export async function checkUrl(
  policy: NetworkPolicy,
  url: string,
  wire: Pick<Wire, 'resolve'> = systemWire,
): Promise<Refusal | undefined> {
  const rules = readNetworkPolicy(policy)
  try {
    const parsed = admitUrl(rules, typeof url === 'string' ? url : '')
    await admitAddresses(rules, parsed, wire)
    admitSpelling(url, parsed)
    return undefined
  } catch (error) {
    const refusal = refusalBehind(error)
    if (refusal) return refusal
    throw error
  }
}
