import { compiledOf, type Tool } from '../../tool/define-tool.js'
import type { ToolSheet } from './shapes.js'

const HOOKS = ['load', 'authorize', 'check', 'review', 'resource', 'operationKey', 'reconcile'] as const

/** What a tool declares. The source of its hooks is left out, since it may hold secrets. */
export function sheetOf(tool: Tool, rules: ToolSheet['rules'] = {}): ToolSheet {
  const { definition, input, output, onRepeat, timeoutMs } = compiledOf(tool)
  const { name, description, effect, roles, version, scopes, untrusted, network, files } = definition
  const { inert = [], sensitive = [], bind = {}, budgets = [], unsafeModelFields = [] } = definition
  const weakened = [
    unsafeModelFields.length > 0 && `The model may set ${unsafeModelFields.join(', ')}, which looks like identity.`,
    definition.unsafeAfterUntrusted && 'It needs no confirmation after the model has read untrusted text.',
    network?.unsafePrivateAddresses && 'Its network may reach private addresses.',
  ]
  return {
    ...{ name, description, effect, roles, version, scopes, untrusted, network, files, onRepeat, timeoutMs },
    ...{ inputSchema: input.advertised, outputSchema: output.declared, inert, sensitive, rules },
    bound: Object.keys(bind),
    hooks: HOOKS.filter((hook) => definition[hook]),
    budgets: budgets.map(({ cost, ...budget }) => ({ ...budget, counts: cost ? 'cost' : 'calls' })),
    warnings: [...weakened.filter((warning) => typeof warning === 'string'), ...tool.warnings],
  }
}
