export interface Meeting {
  readonly event_id: string
  readonly title: string
  readonly start: string
  readonly end: string
  readonly time_zone: string
}

type Owner = { readonly id: string; readonly tenantId: string }
type Interval = Pick<Meeting, 'start' | 'end'>

const keyOf = ({ tenantId, id }: Owner) => JSON.stringify([tenantId, id])

/** Stands in for a calendar service: one calendar for each person. */
export class Calendars {
  readonly #meetings = new Map<string, Meeting[]>()

  of(owner: Owner): readonly Meeting[] {
    return this.#meetings.get(keyOf(owner)) ?? []
  }

  during(owner: Owner, { start, end }: Interval): Meeting[] {
    return this.of(owner).filter(
      (meeting) => Date.parse(meeting.start) < Date.parse(end) && Date.parse(start) < Date.parse(meeting.end),
    )
  }

  add(owner: Owner, meeting: Meeting): Meeting {
    this.#meetings.set(keyOf(owner), [...this.of(owner), meeting])
    return meeting
  }
}
