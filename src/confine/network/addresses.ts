import { isIP } from 'node:net'
import ipaddr from 'ipaddr.js'

type Address = ipaddr.IPv4 | ipaddr.IPv6
export type AddressRange = [Address, number]

const globalUnicast = ipaddr.parseCIDR('2000::/3')
const ipv4Mapped = ipaddr.parseCIDR('::ffff:0:0/96')
// On an IPv6-only network, every IPv4 host resolves into this range.
const nat64 = ipaddr.parseCIDR('64:ff9b::/96')
// Azure serves a machine's own configuration from an address in public space.
const azurePlatform = ipaddr.parseCIDR('168.63.129.16/32')

const within = (address: Address, range: AddressRange) => address.kind() === range[0].kind() && address.match(range)

/** The address that packets would end at: an IPv4 address carried inside an IPv6 one counts as itself. */
function destination(text: string): Address | undefined {
  if (isIP(text) === 4) return ipaddr.parse(text)
  if (isIP(text) !== 6) return undefined
  // ipaddr.js reads `::1.2.3.4` as `::ffff:1.2.3.4`; a URL spells it in hex first.
  const address = ipaddr.parse(new URL(`http://[${text.split('%')[0]}]`).hostname.slice(1, -1))
  const carriesIPv4 = within(address, ipv4Mapped) || within(address, nat64)
  return carriesIPv4 ? ipaddr.fromByteArray(address.toByteArray().slice(12)) : address
}

/** Only ordinary unicast space is public, so a range that nobody listed is not. */
export function isPublicAddress(text: string): boolean {
  const address = destination(text)
  if (address?.range() !== 'unicast') return false
  return address.kind() === 'ipv4' ? !within(address, azurePlatform) : within(address, globalUnicast)
}

export function isInRanges(text: string, ranges: readonly AddressRange[]): boolean {
  const address = destination(text)
  return address !== undefined && ranges.some((range) => within(address, range))
}

/** Strict, since ipaddr.js would read `10/8` as `0.0.0.10/8` and `010.0.0.0` as octal. */
export function parseRange(text: string): AddressRange | undefined {
  return isIP(text.split('/')[0] ?? '') && ipaddr.isValidCIDR(text) ? ipaddr.parseCIDR(text) : undefined
}

/** The address that a URL's host spells out, unless the host is a name. */
export function literalAddress(hostname: string): string | undefined {
  const bare = hostname.replace(/^\[(.*)\]$/, '$1')
  return isIP(bare) ? bare : undefined
}
