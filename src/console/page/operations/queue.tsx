import type { OperationList, OperationSummary, Session } from '../../api/shapes.js'
import { type Failure, withQuery } from '../api.js'
import { ago, timeLeft } from '../format.js'
import { Awaited, Badge, Empty } from '../parts/blocks.js'
import { Text } from '../parts/text.js'
import { Link, useAddress } from '../router.js'
import { Operation } from './operation.js'

const KINDS = {
  requests: {
    title: 'Inbox',
    home: '/',
    empty: ['Nothing is waiting', 'When an agent needs your approval, its request appears here by itself.'],
    pick: ['Choose a request', 'You will see exactly what it would do before you decide.'],
  },
  unknown: {
    title: 'Unknown outcomes',
    home: '/unknown',
    empty: ['No outcome is in doubt', 'A call appears here when it was sent and no answer came back.'],
    pick: ['Choose a call', 'Each was sent, but no answer came back. It is not sent again until its outcome is known.'],
  },
} as const

interface Props {
  kind: keyof typeof KINDS
  list: { data?: OperationList; failure?: Failure }
  id: string | undefined
  session: Session
}

function groupOf({ stage, actions }: OperationSummary): string {
  if (stage === 'unknown') return 'Sent, with no answer'
  if (stage !== 'waiting') return 'Approved, not yet run'
  return actions.includes('approve') ? 'Needs your answer' : 'Waiting for others'
}

const GROUPS = ['Needs your answer', 'Waiting for others', 'Approved, not yet run', 'Sent, with no answer']

/** Nothing is ever chosen for the reviewer, so a list that moves cannot put another request under their finger. */
export function Queue({ kind, list: { data, failure }, id, session }: Props) {
  const { title, home, empty, pick } = KINDS[kind]
  const after = useAddress().query.get('after') ?? ''
  const isEmpty = data?.operations.length === 0 && !data.next && !after
  return (
    <div class={`split ${id ? 'chosen' : ''}`}>
      <section class="list" aria-label={title}>
        <h1>{title}</h1>
        {!data && <Awaited failure={failure} />}
        {isEmpty && <Empty title={empty[0]}>{empty[1]}</Empty>}
        {GROUPS.map((group) => {
          const members = data?.operations.filter((operation) => groupOf(operation) === group) ?? []
          return members.length === 0 ? null : (
            <div key={group}>
              <h2>{group}</h2>
              <ul>
                {members.map((operation) => (
                  <li key={operation.operationId}>
                    <Link
                      to={withQuery(`/${kind}/${operation.operationId}`, { after })}
                      current={operation.operationId === id}
                    >
                      <Entry {...operation} />
                    </Link>
                  </li>
                ))}
              </ul>
            </div>
          )
        })}
        <p class="paging">
          {after && <Link to={home}>Back to the oldest</Link>}
          {data?.next && <Link to={withQuery(home, { after: data.next })}>Newer</Link>}
        </p>
      </section>
      <div class="pane">
        <Link class="back" to={withQuery(home, { after })}>
          ← {title}
        </Link>
        {id ? <Operation key={id} id={id} session={session} /> : !isEmpty && <Empty title={pick[0]}>{pick[1]}</Empty>}
      </div>
    </div>
  )
}

const Entry = ({ summary, actorId, service, stage, expiresAt, createdAt, ...rest }: OperationSummary) => (
  <>
    <strong>
      <Text>{summary}</Text>
    </strong>
    <small>
      <Text>{actorId}</Text> · <Text>{service}</Text> ·{' '}
      {stage === 'unknown' || !expiresAt ? ago(createdAt) : timeLeft(expiresAt)}
    </small>
    <span class="badges">
      {rest.effect === 'destructive' && <Badge tone="bad">Cannot be undone</Badge>}
      {rest.changed && stage === 'waiting' && <Badge tone="waiting">Changed</Badge>}
      {rest.code === 'possible_duplicate' && <Badge tone="waiting">Possible duplicate</Badge>}
    </span>
  </>
)
