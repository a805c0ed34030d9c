// Prints each module that `import 'callseal'` resolves.
import { register } from 'node:module'

const hooks = `
import { writeSync } from 'node:fs'
export async function resolve(specifier, context, next) {
  const found = await next(specifier, context)
  writeSync(1, found.url + '\\n')
  return found
}`
register(`data:text/javascript,${encodeURIComponent(hooks)}`)
await import('callseal')
