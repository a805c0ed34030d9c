service: conformance
store: ./callseal.db
waitMs: 0
identity:
  local: { id: runner, tenantId: local, roles: [] }
servers:
  fixtures:
    command: node
    args: ["${FIXTURE_SERVER}"]
    resources: true
    prompts: true
    tools:
      test_simple_text: { effect: read }
      test_image_content: { effect: read }
      test_audio_content: { effect: read }
      test_embedded_resource: { effect: read }
      test_multiple_content_types: { effect: read }
      test_error_handling: { effect: read }
      test_tool_with_progress: { effect: read }
      test_trigger_tool_change: { effect: read }
      test_trigger_prompt_change: { effect: read }
      test_logging_tool: { effect: read }
      test_streaming_elicitation: { effect: read }
      test_vanishing: { effect: read }
      # These scenarios expect a question, and the gateway asks its own.
      test_input_required_result_elicitation: { effect: read, confirm: true }
      test_input_required_result_request_state: { effect: read, confirm: true }
      test_input_required_result_tampered_state: { effect: read, confirm: true }
      test_input_required_result_capabilities: { effect: read, confirm: true }
