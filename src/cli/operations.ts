import { type Command, Option } from 'commander'
import { addIdentityOptions, addLedgerOptions, type Operating, operate } from './operate.js'
import { findOperation, listOperations, printOperation } from './show-operation.js'
import { printTable } from './table.js'
import { formatTime, print, printJson } from './terminal.js'

interface ListFlags {
  readonly json?: boolean
  readonly status: 'unknown' | 'pending'
}

interface SettleFlags {
  readonly json?: boolean
  readonly status: 'succeeded' | 'failed'
  readonly reason: string
}

async function list(operating: Operating, { json, status }: ListFlags): Promise<void> {
  const operations = await listOperations(operating, status)
  if (json) return printJson(operations)
  if (operations.length === 0) return print(`No operation is ${status}.`)
  printTable(
    ['OPERATION', 'TOOL', 'REQUESTER', 'CODE', 'SINCE', 'RESOURCES'],
    operations.map(({ operationId, tool, actor, code, dispatchedAt, createdAt, resources }) => [
      ...[operationId, tool, actor.id, code],
      ...[formatTime(dispatchedAt ?? createdAt), resources.join(', ') || undefined],
    ]),
  )
}

async function settle(operating: Operating, id: string, { json, status, reason }: SettleFlags): Promise<void> {
  const { tenantId } = await findOperation(operating, id)
  const people = await operating.people()
  const by = people.find((person) => person.tenantId === tenantId) ?? people[0]
  const settled = await operating.gate.settle(id, { by, status, reason })
  if (json) return printJson(settled)
  const next = status === 'failed' ? 'The call may now be tried again.' : 'A repeat is told that it already happened.'
  print(`Settled as ${status} by ${by.id}. ${next}`)
}

export function addOperationsCommand(program: Command): void {
  const operations = program.command('operations').description('find and settle the calls whose outcome is unknown')
  const command = (usage: string, description: string) =>
    addLedgerOptions(operations.command(usage).description(description)).option('--json', 'print JSON')

  command('list', 'list unfinished operations, oldest first')
    .addOption(new Option('--status <status>', 'which ones').choices(['unknown', 'pending']).default('unknown'))
    .action((flags: ListFlags, self: Command) => operate(self, (operating) => list(operating, flags)))

  command('show <operation>', 'show one operation in full').action((id, { json }: ListFlags, self: Command) =>
    operate(self, async (operating) => (json ? printJson : printOperation)(await findOperation(operating, id))),
  )

  addIdentityOptions(command('settle <operation>', 'record what became of an unknown operation, once you have looked'))
    .addOption(
      new Option('--status <status>', 'failed means that nothing changed, and lets the call run again')
        .choices(['succeeded', 'failed'])
        .makeOptionMandatory(),
    )
    .requiredOption('--reason <text>', 'how you know, for the audit trail')
    .action((id, flags: SettleFlags, self: Command) => operate(self, (operating) => settle(operating, id, flags)))
}
