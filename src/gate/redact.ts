import { canonicalJson } from '../envelope/canonical.js'
import { isJsonArray, isJsonObject, type Json, type JsonObject, shorten } from '../envelope/json.js'
import { withholdText } from '../envelope/withhold.js'
import type { Keyring } from '../ledger/keyring.js'
import { fieldPath } from '../tool/define-tool.js'
import type { Visit } from './call.js'
import type { Registered } from './registry.js'

/** Shorter values would match ordinary words by chance. */
const MIN_SECRET_LENGTH = 4
/** These keep a record small, whatever a model sends. */
const MAX_TEXT = 2_000
const MAX_SHOWN = 16_000

export const withoutSecrets = <Value extends Json>({ secrets }: Visit, value: Value): Value =>
  secrets.length === 0 ? value : withholdText(value, secrets, '[credential]', MIN_SECRET_LENGTH)

export function redacted({ keyId, seal }: Keyring, value: Json): JsonObject {
  const text = typeof value === 'string' ? value : canonicalJson(value)
  return { $redacted: keyId ? { length: text.length, digest: seal(`value v1 ${text}`) } : { length: text.length } }
}

/** The arguments for the audit trail: private, undeclared and very long values appear only as their length. */
export function redactArguments(keyring: Keyring, tool: Registered, args: JsonObject): Json {
  const { declaredPaths, privatePaths } = tool
  let room = MAX_SHOWN
  const leadsToPrivate = (path: string) => [...privatePaths].some((each) => `${each}/`.startsWith(`${path}/`))

  function show(value: Json, path: string): Json {
    room -= typeof value === 'string' ? Math.min(value.length, MAX_TEXT) + 8 : 8
    if (room < 0 || privatePaths.has(path)) return redacted(keyring, value)
    if (isJsonObject(value)) return showFields(value, path)
    // A private value may have been sent in the wrong shape, one level above its place.
    const isMisplaced = privatePaths.size > 0 && leadsToPrivate(path)
    if (isJsonArray(value)) {
      const isHidden = value.length * 8 > room || (isMisplaced && !leadsToPrivate(`${path}/*`))
      return isHidden ? redacted(keyring, value) : value.map((item) => show(item, `${path}/*`))
    }
    const isLong = typeof value === 'string' && value.length > MAX_TEXT
    return isLong || (isMisplaced && value !== null) ? redacted(keyring, value) : value
  }

  function showFields(value: JsonObject, path: string): Json {
    const fields = Object.entries(value)
    room -= fields.reduce((total, [name]) => total + Math.min(name.length, 80) + 24, 0)
    if (room < 0) return redacted(keyring, value)
    return Object.fromEntries(
      fields.map(([name, field]) => {
        const below = path + fieldPath(name)
        return declaredPaths.has(below) ? [name, show(field, below)] : [shorten(name, 80), redacted(keyring, field)]
      }),
    )
  }

  return showFields(args, '')
}

/** Takes credentials and the values of private fields out of free text that is bound for the audit trail. */
export function scrubberFor(
  visit: Visit,
  tool: Registered | undefined,
  ...readings: (JsonObject | undefined)[]
): (text: string) => string {
  const paths = tool?.privatePaths
  const values = paths?.size ? readings.flatMap((args) => (args ? privateValues(args, '', paths, false) : [])) : []
  return (text) => shorten(withholdText(withoutSecrets(visit, text), values, '[redacted]', MIN_SECRET_LENGTH), MAX_TEXT)
}

function privateValues(value: Json, path: string, paths: ReadonlySet<string>, isInside: boolean): string[] {
  const isPrivate = isInside || paths.has(path)
  if (isJsonArray(value)) return value.flatMap((item) => privateValues(item, `${path}/*`, paths, isPrivate))
  if (isJsonObject(value)) {
    return Object.entries(value).flatMap(([name, field]) =>
      privateValues(field, path + fieldPath(name), paths, isPrivate),
    )
  }
  return isPrivate && (typeof value === 'string' || typeof value === 'number') ? [String(value)] : []
}
