// npx tsx examples/calendar/main.ts
import { createGate } from 'callseal'
import { sqliteStore } from 'callseal/sqlite'
import { calendars, tools } from './tools.js'

const actor = { id: 'usr_204', tenantId: 'tenant_blue', roles: ['employee'] }
const at = (time: string) => `2030-03-04T${time}:00+01:00`
const event = { title: 'Planning', start: at('11:00'), end: at('12:00'), time_zone: 'Europe/Berlin' }
calendars.add(
  { id: 'usr_310', tenantId: 'tenant_blue' },
  { ...event, event_id: 'evt_1', title: 'Salary review', start: at('09:00'), end: at('10:30') },
)

const gate = createGate({ service: 'calendar-bot', tools, store: sqliteStore(':memory:') })
const caller = gate.caller({ actor })

for (const [what, name, args] of [
  ["A colleague's day", 'find_busy_times', { colleague: 'usr_310', start: at('08:00'), end: at('18:00') }],
  ['An end before the start', 'create_event', { ...event, end: at('10:00') }],
  ['Nine hours', 'create_event', { ...event, end: at('20:00') }],
  ['An unsupported time zone', 'create_event', { ...event, time_zone: 'Mars/Olympus' }],
  ['A free hour', 'create_event', event],
  ['A clash', 'create_event', { ...event, start: at('11:30'), end: at('12:30') }],
] as const) {
  const { status, code, output, issues, message } = await caller.call({ name, arguments: JSON.stringify(args) })
  console.log(`${what}\n  ${code ?? status}: ${issues?.[0]?.message ?? message ?? JSON.stringify(output)}`)
}
console.log(`Events created: ${calendars.of(actor).length}`)
await gate.close()
