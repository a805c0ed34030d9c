import { createRequire } from 'node:module'

const { version } = createRequire(import.meta.url)('../../../package.json') as { version: string }

/** How Callseal introduces itself in MCP. */
export const IDENTITY = { name: 'callseal', version }
