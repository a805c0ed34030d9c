// The demo's refund shop, as `callseal check` takes it: a module that exports tools.
import { createShop } from '../../src/cli/demo/shop.js'

export const { tools } = createShop()
