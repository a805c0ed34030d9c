export type { Declaration } from '../provider/declare.js'
export type { RunOptions, RunResult } from '../provider/run.js'
export { chat } from './chat.js'
export { responses } from './responses.js'
