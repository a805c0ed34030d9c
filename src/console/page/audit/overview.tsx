import { useMemo } from 'preact/hooks'
import type { TallyRow } from '../../../ledger/store.js'
import type { Tally } from '../../api/shapes.js'
import { useApi, withQuery } from '../api.js'
import { count, exactly, now, number } from '../format.js'
import { Awaited } from '../parts/blocks.js'
import { Link } from '../router.js'
import { inWords, STATUSES } from '../words.js'
import type { Chosen } from './filters.js'

const MINUTE_MS = 60_000
const DAY_MS = 1_440 * MINUTE_MS
const PERIODS_MS = [2, 10, 60, 360, 1_440].map((minutes) => minutes * MINUTE_MS)
const MAX_BARS = 31

const total = (rows: readonly TallyRow[]) => rows.reduce((sum, row) => sum + row.count, 0)

/** Whole periods that begin on this device's hours and days. */
function windowOf({ to = now(), from = to - DAY_MS }: { from?: number; to?: number }) {
  const span = Math.max(to - from, 1)
  const periodMs = PERIODS_MS.find((ms) => span / ms <= MAX_BARS) ?? Math.ceil(span / MAX_BARS / DAY_MS) * DAY_MS
  const offset = new Date(to).getTimezoneOffset() * MINUTE_MS
  const start = Math.floor((from - offset) / periodMs) * periodMs + offset
  return { from: Math.max(start, 1), to: Math.ceil((to - offset) / periodMs) * periodMs + offset, periodMs }
}

export function Overview({ times, chosen }: { times: { from?: number; to?: number }; chosen: Chosen }) {
  const { data, failure } = useApi<Tally>(useMemo(() => withQuery('/audit/tally', windowOf(times)), [times]))
  return (
    <div class="overview">
      <section class="card">
        <h2>
          Outcomes <small>{data && `all actors and tools, ${exactly(data.periodMs)} to a bar`}</small>
        </h2>
        {data ? <Chart {...data} /> : <Awaited failure={failure} />}
      </section>
      <section class="card">
        <h2>Commonest refusals</h2>
        {data && <Refusals rows={data.rows} chosen={chosen} />}
      </section>
    </div>
  )
}

function Chart({ from, to, periodMs, rows }: Tally) {
  const starts = Array.from(
    { length: Math.max(0, Math.ceil((to - from) / periodMs)) },
    (_, bar) => from + bar * periodMs,
  )
  const bars = starts.map((at) => ({ at, rows: rows.filter((row) => row.at === at) }))
  const highest = Math.max(1, ...bars.map((bar) => total(bar.rows)))
  const of = (some: readonly TallyRow[], status: string) => total(some.filter((row) => row.status === status))
  const hour = periodMs < DAY_MS ? ({ hour: 'numeric', minute: '2-digit' } as const) : {}
  const label = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', ...hour }).format
  return (
    <>
      <div class="chart" role="img" aria-label={`${count(total(rows), 'outcome')} from ${label(from)} to ${label(to)}`}>
        <span class="peak">{rows.length > 0 ? number(highest) : 'No calls in this time'}</span>
        {bars.map((bar) => (
          <div
            key={bar.at}
            title={[label(bar.at), ...STATUSES.map((status) => `${status}: ${number(of(bar.rows, status))}`)].join(
              '\n',
            )}
          >
            {STATUSES.filter((status) => of(bar.rows, status) > 0).map((status) => (
              <span
                key={status}
                class={`fill ${status}`}
                style={{ height: `${(100 * of(bar.rows, status)) / highest}%` }}
              />
            ))}
          </div>
        ))}
      </div>
      <p class="axis">
        <span>{label(from)}</span> <span>{label(to)}</span>
      </p>
      <ul class="legend">
        {STATUSES.map((status) => (
          <li key={status}>
            <span class={`fill ${status}`} /> {inWords(status)} <b>{number(of(rows, status))}</b>
          </li>
        ))}
      </ul>
    </>
  )
}

function Refusals({ rows, chosen }: { rows: readonly TallyRow[]; chosen: Chosen }) {
  const refused = rows.filter(({ status }) => status === 'refused')
  const ranked = [...new Set(refused.map(({ code }) => code ?? ''))]
    .map((code) => ({ code, calls: total(refused.filter((row) => row.code === code)) }))
    .sort((one, other) => other.calls - one.calls)
  if (ranked.length === 0) return <p class="hint">No call was refused in this time.</p>
  return (
    <ol class="ranking">
      {ranked.slice(0, 5).map(({ code, calls }) => (
        <li key={code}>
          <Link to={withQuery('/audit', { ...chosen, status: 'refused', code })}>{inWords(code)}</Link>
          <b>{number(calls)}</b>
          <span class="fill refused" style={{ width: `${(100 * calls) / (ranked[0]?.calls ?? calls)}%` }} />
        </li>
      ))}
    </ol>
  )
}
