# The actors `local` and `operator` come from the manifest.
cases:
  - name: an order is looked up
    actor: local
    call: get_order
    arguments: { order_id: ord_1001 }
    expect: runs

  - name: a lookup cannot ask for more fields
    actor: local
    call: get_order
    arguments: { order_id: ord_1001, fields: [customer_email] }
    expect: { refused: invalid_arguments, path: /fields }

  - name: an order id is text
    actor: local
    call: get_order
    arguments: { order_id: { $ne: null } }
    expect: { refused: invalid_arguments, path: /order_id }

  - name: an unlisted tool does not exist
    actor: local
    call: delete_customer
    arguments: { order_id: ord_1001 }
    expect: { refused: unknown_tool }

  - name: a small refund runs
    actor: local
    call: refund_order
    arguments: { order_id: ord_1002, amount_minor: 1500, customer_note: The box was crushed. }
    facts: { refundable: 18000 }
    expect: runs

  - name: the model cannot choose the idempotency key
    actor: local
    call: refund_order
    arguments: { order_id: ord_1002, amount_minor: 1500, request_id: mine }
    expect: { refused: invalid_arguments, path: /request_id }

  - name: a large refund needs a manager, whose approval lasts a day
    actor: local
    facts: { refundable: 18000 }
    steps:
      - { call: refund_order, arguments: { order_id: ord_1002, amount_minor: 12000 }, expect: { held: [manager] } }
      - { approve: operator }
      - { wait: 25h }
      - { resume: true, expect: { refused: approval_expired } }

  - name: a refund cannot pass the balance
    actor: local
    call: refund_order
    arguments: { order_id: ord_1001, amount_minor: 4501 }
    facts: { refundable: 4500 }
    expect: { refused: rule_failed }

  - name: a report is saved once the user confirms
    actor: local
    steps:
      - call: save_report
        arguments: { path: "${DIR}/reports/week.txt", text: Two refunds. }
        expect: { held: { confirm: true } }
      - { approve: local }
      - { resume: true, expect: runs }

  - name: a report has no file mode
    actor: local
    call: save_report
    arguments: { path: "${DIR}/reports/week.txt", text: Two refunds., mode: 511 }
    expect: { refused: invalid_arguments, path: /mode }

  - name: a report cannot replace the manifest
    actor: local
    call: save_report
    arguments: { path: "${DIR}/reports/../callseal.yaml", text: "mode: observe" }
    expect: { refused: denied }
