# Scenarios and checks that the gateway is expected to fail. The run fails on any other, and on an entry that has begun
# to pass.
server:
  # These need a tool that requires a client capability. The gateway requires none: without elicitation, a call waits.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  # A server behind the gateway may not ask the client for sampling, roots or a form of its own.
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-multi-round
  - input-required-result-non-tool-request
  # It expects a request for sampling from a client that cannot elicit.
  - input-required-result-capability-check
  # These answer the suite's own form, which asks for a name. The gateway's form has one field, `confirm`.
  - input-required-result-basic-elicitation
  - input-required-result-ignore-extra-params
