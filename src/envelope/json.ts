export type Json = null | boolean | number | string | readonly Json[] | JsonObject
export type JsonObject = { readonly [key: string]: Json }

/** One faulty field. `path` is a JSON Pointer; `''` is the whole value. */
export interface Issue {
  readonly path: string
  readonly message: string
}

export interface SizeLimits {
  readonly maxBytes: number
  readonly maxDepth: number
}

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value)
