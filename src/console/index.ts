export { createConsole } from './create-console.js'
export type { ConsoleOptions, OpenIdOptions, ReviewConsole, WebhookOptions } from './options.js'
