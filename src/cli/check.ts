import type { Command } from 'commander'
import { addReportOptions, deliver, FILE_HELP, type ReportFlags, subjectOf } from './subject.js'

async function run(file: string | undefined, flags: ReportFlags, command: Command): Promise<void> {
  const { check } = await import('../testing/check.js')
  const { checkLines } = await import('../testing/report/text.js')
  await deliver(await check(await subjectOf(file, command)), checkLines, flags)
}

export function addCheckCommand(program: Command): void {
  addReportOptions(program.command('check'))
    .description('run the cases, review the design, and fail if a permission is wider than the lock')
    .argument('[file]', FILE_HELP)
    .action(run)
}
