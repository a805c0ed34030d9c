import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Json, JsonObject } from './json.js'

/** A JSON Schema, draft 2020-12 or draft 7. */
export type JsonSchema = { readonly [keyword: string]: unknown }

/** A zod, valibot or arktype schema (any Standard Schema that exports JSON Schema), or plain JSON Schema. */
export type Schema = StandardSchemaV1 | JsonSchema

/** What a schema accepts, before its defaults and transforms. */
export type InferInput<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : FromRoot<S>

/** What a schema gives, after its defaults and transforms. */
export type InferOutput<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : FromRoot<S>

export interface Matcher {
  test(text: string): boolean
}

export interface SchemaOptions {
  /** Compiles each `pattern` in place of `RegExp`; pass a linear-time engine for schemas that others wrote. */
  compilePattern?: (source: string) => Matcher
}

/** A schema that cannot be enforced. The message says why, and how to fix it. */
export class SchemaError extends Error {
  override readonly name = 'SchemaError'
}

type FromRoot<S> = Json extends FromSchema<S> ? JsonObject : FromSchema<S>

type FromSchema<S> = S extends { const: infer Value }
  ? Value
  : S extends { enum: readonly (infer Value)[] }
    ? Value
    : S extends { type: infer Names }
      ?
          | FromType<Names extends readonly (infer Name)[] ? Name : Names, S>
          | (S extends { nullable: true } ? null : never)
      : S extends { anyOf: readonly (infer Branch)[] } | { oneOf: readonly (infer Branch)[] }
        ? FromSchema<Branch>
        : Json

type FromType<Name, S> = Name extends keyof Scalars
  ? Scalars[Name]
  : Name extends 'array'
    ? FromArray<S>
    : Name extends 'object'
      ? FromObject<S>
      : Json

type Scalars = { string: string; number: number; integer: number; boolean: boolean; null: null }

type FromArray<S> = S extends { prefixItems: unknown }
  ? readonly Json[]
  : readonly (S extends { items: infer Item } ? FromSchema<Item> : Json)[]

type FromObject<S> = S extends { properties: infer Fields }
  ? Flatten<
      { readonly [K in keyof Fields as K extends RequiredKeys<S> ? K : never]: FromSchema<Fields[K]> } & {
        readonly [K in keyof Fields as K extends RequiredKeys<S> ? never : K]?: FromSchema<Fields[K]>
      } & (S extends { additionalProperties: true | object } ? JsonObject : unknown)
    >
  : JsonObject

type RequiredKeys<S> = S extends { required: readonly (infer Key)[] } ? (string extends Key ? never : Key) : never

type Flatten<T> = { [K in keyof T]: T[K] } & {}
