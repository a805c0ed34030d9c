actors:
  agent: { id: usr_204, tenantId: tenant_blue, roles: [support_agent] }
  manager: { id: usr_310, tenantId: tenant_blue, roles: [manager] }

x-desk: &desk { order_id: ord_1002, item: Standing desk, paid_minor: 64000, refundable_minor: 64000, charge: ch_2 }
x-refund: &refund { order_id: ord_1002, amount_minor: 5000, currency: USD, reason: damaged }

cases:
  - name: an agent looks up an order
    actor: agent
    call: get_order
    arguments: { order_id: ord_1002 }
    facts: *desk
    expect: runs

  - name: a lookup cannot name a tenant
    actor: agent
    call: get_order
    arguments: { order_id: ord_2001, tenant_id: tenant_green }
    expect: { refused: invalid_arguments, path: /tenant_id }

  - name: an order id is only an id
    actor: agent
    call: get_order
    arguments: { order_id: "ord_1 OR 1=1" }
    expect: { refused: invalid_arguments, path: /order_id }

  # #region three
  - name: a refund of $50 runs
    actor: agent
    call: refund_order
    arguments: { order_id: ord_1002, amount_minor: 5000, currency: USD, reason: damaged }
    facts: { item: Standing desk, refundable_minor: 64000 }
    expect: runs

  - name: the model cannot approve its own refund
    actor: agent
    call: refund_order
    arguments: { order_id: ord_1002, amount_minor: 9000, currency: USD, reason: damaged, approved: true }
    expect: { refused: invalid_arguments, path: /approved }

  - name: a larger refund waits for a manager
    actor: agent
    call: refund_order
    arguments: { order_id: ord_1002, amount_minor: 20000, currency: USD, reason: damaged }
    facts: { item: Standing desk, refundable_minor: 64000 }
    expect: { held: [manager] }
  # #endregion

  - name: a refund cannot pass the balance
    actor: agent
    call: refund_order
    arguments: *refund
    facts: { <<: *desk, refundable_minor: 4999 }
    expect: { refused: rule_failed }

  - name: an amount given twice is refused
    actor: agent
    call: refund_order
    arguments: '{"order_id":"ord_1002","amount_minor":1,"amount_minor":60000,"currency":"USD","reason":"late"}'
    expect: { refused: malformed_arguments }

  # #region sequence
  - name: an approval runs one refund
    actor: agent
    facts: { item: Standing desk, refundable_minor: 64000 }
    steps:
      - call: refund_order
        arguments: { order_id: ord_1002, amount_minor: 20000, currency: USD, reason: damaged }
        expect: { held: [manager] }
      - { approve: agent, expect: { refused: not_eligible } }
      - { approve: manager }
      - { repeat: true, expect: runs }
      - { wait: 30m }
      - { repeat: true, expect: replayed }
  # #endregion

  - name: a refund that may have happened is not sent again
    actor: agent
    facts: *desk
    steps:
      - { call: refund_order, arguments: *refund, execute: throws, expect: unknown }
      - { repeat: true, expect: unknown }
      - { repeat: true, reconcile: succeeded, expect: replayed }
