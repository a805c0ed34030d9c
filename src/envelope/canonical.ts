import { isJsonArray, type Json } from './json.js'

/**
 * The RFC 8785 text of a value: equal values give equal text. The RFC leaves lone surrogates out, but results and
 * audit records can hold them, so they are written as `\udXXX` escapes.
 */
export function canonicalJson(value: Json): string {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value)
  if (isJsonArray(value)) return `[${value.map((item) => canonicalJson(item ?? null)).join(',')}]`
  let fields = ''
  for (const key of Object.keys(value).sort()) {
    const field = value[key]
    // An optional property left undefined must hash as it will read back from storage: absent.
    if (field !== undefined) fields += `${fields && ','}${JSON.stringify(key)}:${canonicalJson(field)}`
  }
  return `{${fields}}`
}
