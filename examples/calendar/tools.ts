import { allow, defineTool, deny } from 'callseal'
import { z } from 'zod'
import { Calendars } from './calendar.js'

const HOUR_MS = 3_600_000

export const calendars = new Calendars()

// An instant must carry its offset: a bare "09:00" would mean whatever the server's zone makes of it.
const instant = z.iso.datetime({ offset: true }).max(35)
const timeZone = z.enum(['UTC', 'America/New_York', 'Europe/Berlin', 'Asia/Tokyo'])

function checkLength({ start, end }: { start: string; end: string }, maxHours: number) {
  const length = Date.parse(end) - Date.parse(start)
  if (length <= 0) return deny('The end must be after the start.')
  return length <= maxHours * HOUR_MS ? allow() : deny(`The end must be at most ${maxHours} hours after the start.`)
}

export const findBusyTimes = defineTool({
  name: 'find_busy_times',
  description: 'List the intervals in which a colleague is busy, over at most 14 days.',
  effect: 'read',
  roles: ['employee'],
  input: z.object({ colleague: z.string().min(1).max(64), start: instant, end: instant }),
  // The service returns whole meetings. Titles are not declared here, so they never reach the model.
  output: z.object({ busy: z.array(z.object({ start: instant, end: instant })) }),
  resource: ({ args }) => `calendar:${args.colleague}`,
  authorize: () => allow(),
  check: ({ args }) => checkLength(args, 14 * 24),
  execute: ({ args, actor }) => ({ busy: calendars.during({ tenantId: actor.tenantId, id: args.colleague }, args) }),
})

export const createEvent = defineTool({
  name: 'create_event',
  description: "Put an event of at most 4 hours in the user's own calendar.",
  effect: 'write',
  roles: ['employee'],
  input: z.object({ title: z.string().min(1).max(200), start: instant, end: instant, time_zone: timeZone }),
  output: z.object({ event_id: z.string(), start: instant, end: instant }),
  inert: ['title'],
  // Writes on one calendar take turns, so two calls cannot both find the same slot free.
  resource: ({ actor }) => `calendar:${actor.id}`,
  load: ({ args, actor }) => ({ clashes: calendars.during(actor, args).length }),
  authorize: () => allow(),
  check: ({ args, facts }) => {
    const length = checkLength(args, 4)
    return length.kind === 'allow' && facts.clashes > 0 ? deny('That time is taken.') : length
  },
  budgets: [{ name: 'events', per: 'actor', windowMs: 24 * HOUR_MS, limit: 20 }],
  execute: ({ args, actor, idempotencyKey }) => calendars.add(actor, { ...args, event_id: idempotencyKey }),
  reconcile: ({ actor, idempotencyKey }) => {
    const meeting = calendars.of(actor).find(({ event_id }) => event_id === idempotencyKey)
    return meeting ? { status: 'succeeded', output: meeting } : { status: 'failed' }
  },
})

export const tools = [findBusyTimes, createEvent] as const
