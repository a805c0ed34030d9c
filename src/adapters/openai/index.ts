export { chat } from './chat.js'
export { responses } from './responses.js'
