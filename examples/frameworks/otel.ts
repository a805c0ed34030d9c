import { NodeTracerProvider, SimpleSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-node'
import { traceToolCalls } from 'callseal/otel'

export function startTracing(exporter: SpanExporter) {
  // #region start
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()
  const stop = traceToolCalls()
  // #endregion
  return stop
}
