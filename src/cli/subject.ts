import { Console } from 'node:console'
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import type { Command } from 'commander'
import type { Report } from '../testing/report/report.js'
import type { Subject } from '../testing/subject.js'
import { configPathOf } from './config.js'
import { EXIT_NO, reportFailure, usageError } from './failure.js'
import { print, printJson } from './terminal.js'

export interface ReportFlags {
  readonly json?: boolean
  readonly junit?: string
}

export const FILE_HELP = 'a TypeScript or JavaScript module that exports tools, or a manifest (default: --config)'

export const addReportOptions = (command: Command): Command =>
  command.option('--json', 'print the report as JSON').option('--junit <file>', 'also write the report as JUnit XML')

/** What a module logs goes to standard error, so that it cannot spoil a report. */
export async function subjectOf(file: string | undefined, command: Command): Promise<Subject> {
  const { isModule, loadSubject } = await import('../testing/load-subject.js')
  const path = file ?? configPathOf(command)
  if (isModule(path)) {
    globalThis.console = new Console(process.stderr)
    hasUserCode = true
  }
  return loadSubject(path)
}

let hasUserCode = false

/**
 * A module may end the process before there is a verdict, which must not read as a pass. Or it may leave a pool or a
 * timer open, and then the process has to be ended.
 * @returns what to call once the command has finished.
 */
export function watchUserCode(): () => void {
  function cutShort() {
    const message = 'The module ended the process early. Export the tools from a file that only defines them.'
    if (hasUserCode) process.exitCode = reportFailure(usageError(message))
  }
  process.on('exit', cutShort)
  return () => {
    process.off('exit', cutShort)
    if (hasUserCode) process.stdout.write('', () => process.stderr.write('', () => process.exit()))
  }
}

export async function deliver(report: Report, lines: (report: Report) => string[], { json, junit }: ReportFlags) {
  // First, since a reader of the output may stop early and end the process.
  if (junit !== undefined) {
    const { junitOf } = await import('../testing/report/junit.js')
    mkdirSync(dirname(junit), { recursive: true })
    writeFileSync(junit, junitOf(report))
  }
  if (json) printJson(report)
  else for (const line of lines(report)) print(line)
  if (!report.ok) process.exitCode = EXIT_NO
}
