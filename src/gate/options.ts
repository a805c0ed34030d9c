import type { Store } from '../ledger/store.js'
import type { Actor } from '../tool/actor.js'
import type { Tool } from '../tool/define-tool.js'
import { CallsealError } from '../tool/errors.js'
import type { CredentialProvider } from '../tool/reach.js'

export interface Limits {
  /** Of a call's arguments. Default 1 MiB. */
  readonly maxBytes: number
  /** Of arguments and results. Default 32 levels. */
  readonly maxDepth: number
  /** Of a result. Default 1 MiB. */
  readonly maxOutputBytes: number
  /** For the hooks of one decision, unless the tool's `timeoutMs` is shorter. Default 10 s. */
  readonly hookTimeoutMs: number
  /** Requests of one actor that wait for people. Default 100, more than anyone will review. */
  readonly maxPendingPerActor: number
  /** Refused or still waiting calls of one actor in a minute. Past it they are only counted. Default 1,000. */
  readonly maxRefusalsPerMinute: number
}

export interface GateOptions<Tools extends readonly Tool[] = readonly Tool[]> {
  /** Names the application in the audit trail, and keeps its keys apart from others' in a shared ledger. */
  readonly service: string
  readonly tools: Tools
  /** The gate closes it when it is closed itself. */
  readonly store: Store
  /** The clock, in milliseconds since 1970. For tests. */
  readonly now?: () => number
  /** Keys approvals and the audit chain, so that write access to the database cannot forge them. */
  readonly secret?: string
  /** Secrets that sealed earlier records. `null` stands for a time with no secret. */
  readonly previousSecrets?: readonly (string | null)[]
  /** A person as they are now, or nothing if they are gone. Requesters and approvers are checked again with it. */
  readonly resolveActor?: (
    who: Pick<Actor, 'id' | 'tenantId'>,
  ) => Actor | null | undefined | PromiseLike<Actor | null | undefined>
  readonly credentials?: CredentialProvider
  readonly limits?: Partial<Limits>
  /** Records what `authorize`, `check`, approvals and budgets would have stopped, and runs the call all the same. */
  readonly unsafeObserveOnly?: boolean
}

const DEFAULT_LIMITS: Limits = {
  maxBytes: 2 ** 20,
  maxDepth: 32,
  maxOutputBytes: 2 ** 20,
  hookTimeoutMs: 10_000,
  maxPendingPerActor: 100,
  maxRefusalsPerMinute: 1_000,
}

/** A misspelt option would silently drop a protection. */
export function refuseStrayKeys(given: object, known: readonly string[], what: string): void {
  const stray = Object.keys(given).find((key) => !known.includes(key))
  if (stray === undefined) return
  throw new CallsealError('invalid_option', `\`${stray}\` is not an option of ${what}. They are ${known.join(', ')}.`)
}

export function readLimits(given: Partial<Limits> = {}): Limits {
  refuseStrayKeys(given, Object.keys(DEFAULT_LIMITS), '`limits`')
  const entries = Object.entries(given).filter(([, value]) => value !== undefined)
  for (const [name, value] of entries) {
    if (!Number.isSafeInteger(value) || value < 1) {
      throw new CallsealError('invalid_option', `\`limits.${name}\` must be a whole number of at least 1.`)
    }
  }
  return { ...DEFAULT_LIMITS, ...Object.fromEntries(entries) }
}
