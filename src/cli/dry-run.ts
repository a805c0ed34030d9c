import type { Command } from 'commander'
import { addReportOptions, deliver, FILE_HELP, type ReportFlags, subjectOf } from './subject.js'

async function run(file: string | undefined, flags: ReportFlags, command: Command): Promise<void> {
  const { dryRun } = await import('../testing/dry-run/dry-run.js')
  const { dryRunLines } = await import('../testing/report/text.js')
  await deliver(await dryRun(await subjectOf(file, command)), dryRunLines, flags)
}

export function addDryRunCommand(program: Command): void {
  addReportOptions(program.command('dry-run'))
    .description('try identity, permission scope, policy and audit, with no side effect')
    .argument('[file]', FILE_HELP)
    .action(run)
}
