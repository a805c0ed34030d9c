import { withQuery } from '../api.js'
import { now } from '../format.js'
import { Link, navigate } from '../router.js'
import { inWords, STATUSES } from '../words.js'

const HOUR_MS = 3_600_000
const DAY_MS = 24 * HOUR_MS

const RANGES = new Map([
  ['hour', { label: 'Last hour', ms: HOUR_MS }],
  ['day', { label: 'Last 24 hours', ms: DAY_MS }],
  ['week', { label: 'Last 7 days', ms: 7 * DAY_MS }],
  ['month', { label: 'Last 30 days', ms: 30 * DAY_MS }],
])

export type Chosen = Record<string, string | undefined>

/** The times that were chosen, in milliseconds. Those that were typed are in this device's zone. */
export function timesOf({ range = '', since = '', until = '' }: Chosen): { from?: number; to?: number } {
  if (range === 'between') return { from: Date.parse(since) || undefined, to: Date.parse(until) || undefined }
  const ms = RANGES.get(range)?.ms
  return { from: ms && now() - ms }
}

export function Filters({ chosen }: { chosen: Chosen }) {
  function apply(event: Event) {
    event.preventDefault()
    const fields = [...new FormData(event.currentTarget as HTMLFormElement)]
    navigate(withQuery('/audit', Object.fromEntries(fields.map(([name, value]) => [name, String(value).trim()]))))
  }
  const text = (name: string, label: string, type: 'text' | 'datetime-local' = 'text') => (
    <label>
      {label}
      <input
        key={chosen[name]}
        type={type as 'text'}
        name={name}
        defaultValue={chosen[name]}
        autocapitalize="off"
        spellcheck={false}
      />
    </label>
  )
  const choice = (name: string, label: string, options: string[][]) => (
    <label>
      {label}
      <select
        name={name}
        value={chosen[name] ?? ''}
        onChange={({ currentTarget }) => currentTarget.form?.requestSubmit()}
      >
        {options.map(([value, words]) => (
          <option key={value} value={value}>
            {words}
          </option>
        ))}
      </select>
    </label>
  )
  const ranges = [...RANGES].map(([value, { label }]) => [value, label])
  return (
    <form class="filters" aria-label="Filters" onSubmit={apply}>
      {text('actorId', 'Actor')}
      {text('tool', 'Tool')}
      {choice('status', 'Outcome', [['', 'Any'], ...STATUSES.map((status) => [status, inWords(status)])])}
      {choice('range', 'Time', [['', 'Any'], ...ranges, ['between', 'Between…']])}
      {chosen.range === 'between' && text('since', 'From', 'datetime-local')}
      {chosen.range === 'between' && text('until', 'To', 'datetime-local')}
      {chosen.code && text('code', 'Code')}
      {text('traceId', 'Trace')}
      <div class="buttons">
        <button type="submit">Filter</button>
        {Object.keys(chosen).length > 0 && <Link to="/audit">Clear</Link>}
      </div>
    </form>
  )
}
