import { postgresStore } from 'callseal/postgres'
import { sqliteStore } from 'callseal/sqlite'

/** Opens a location from `stores.ts`. It is apart from that file so that a child process need not load vitest. */
export const openStore = (location: string) =>
  /^postgres(ql)?:/.test(location) ? postgresStore(location) : sqliteStore(location)
