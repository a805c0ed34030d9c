// Imported first by each framework's tests. Both frameworks can export traces to their makers, on a developer's own keys.
import { afterAll, expect, vi } from 'vitest'

vi.stubEnv('OPENAI_AGENTS_DISABLE_TRACING', '1')
for (const name of ['LANGSMITH_TRACING', 'LANGSMITH_TRACING_V2', 'LANGCHAIN_TRACING', 'LANGCHAIN_TRACING_V2']) {
  vi.stubEnv(name, undefined)
}

const loopbackFetch = globalThis.fetch
const outside: string[] = []
vi.stubGlobal('fetch', (input, init) => {
  const url = new URL(input.url ?? input)
  if (url.hostname === '127.0.0.1') return loopbackFetch(input, init)
  outside.push(url.href)
  return Promise.reject(new Error('Tests contact only loopback.'))
})
afterAll(() => expect(outside).toEqual([]))
