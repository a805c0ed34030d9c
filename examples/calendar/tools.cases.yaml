actors:
  employee: { id: usr_1, tenantId: tenant_blue, roles: [employee] }
  guest: { id: usr_2, tenantId: tenant_blue, roles: [guest] }

dangerous:
  find_busy_times: end
  create_event: end

x-week: &week { colleague: usr_3, start: "2030-03-04T00:00:00Z", end: "2030-03-11T00:00:00Z" }
x-event: &event { title: Planning, start: "2030-03-04T09:00:00Z", end: "2030-03-04T10:00:00Z", time_zone: UTC }

cases:
  - name: an employee sees when a colleague is busy
    actor: employee
    call: find_busy_times
    arguments: *week
    expect: runs

  - name: titles cannot be asked for
    actor: employee
    call: find_busy_times
    arguments: { <<: *week, include_titles: true }
    expect: { refused: invalid_arguments, path: /include_titles }

  - name: a search covers at most 14 days
    actor: employee
    call: find_busy_times
    arguments: { <<: *week, end: "2030-03-18T00:00:01Z" }
    expect: { refused: rule_failed }

  - name: a guest has no calendar tools
    actor: guest
    call: find_busy_times
    arguments: *week
    expect: { refused: unknown_tool }

  - name: an event goes into a free slot, once
    actor: employee
    facts: { clashes: 0 }
    steps:
      - { call: create_event, arguments: *event, expect: runs }
      - { repeat: true, facts: { clashes: 1 }, expect: replayed }

  - name: an event cannot go into another person's calendar
    actor: employee
    call: create_event
    arguments: { <<: *event, calendar: usr_3 }
    expect: { refused: invalid_arguments, path: /calendar }

  - name: an event lasts at most 4 hours
    actor: employee
    call: create_event
    arguments: { <<: *event, end: "2030-03-04T13:00:01Z" }
    facts: { clashes: 0 }
    expect: { refused: rule_failed }

  - name: a taken slot is refused
    actor: employee
    call: create_event
    arguments: *event
    facts: { clashes: 1 }
    expect: { refused: rule_failed }
