# Scenarios that the gateway is expected to fail. The run fails on any other, and on an entry that has begun to pass.
server:
  # A server's log messages are text that no rule or output schema has seen, so they do not reach the client.
  - logging-set-level
  - tools-call-with-logging
  # A server behind the gateway may not prompt the client's model.
  - tools-call-sampling
  # A server may not put a form before the user: it could pass for the gateway's own confirmation.
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # Subscriptions to single resources are not passed through, and the capability is not declared.
  - resources-subscribe
  - resources-unsubscribe
