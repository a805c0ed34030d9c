import { Console } from 'node:console'
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import type { Command } from 'commander'
import type { Report } from '../testing/report/report.js'
import type { Subject } from '../testing/subject.js'
import { configPathOf } from './config.js'
import { EXIT_NO } from './failure.js'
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
    userCode.isLoaded = true
  }
  return loadSubject(path)
}

/** A module may leave a pool or a timer open, and then the process has to be ended. */
export const userCode = { isLoaded: false }

export async function deliver(report: Report, lines: (report: Report) => string[], { json, junit }: ReportFlags) {
  if (json) printJson(report)
  else for (const line of lines(report)) print(line)
  if (!report.ok) process.exitCode = EXIT_NO
  if (junit === undefined) return
  const { junitOf } = await import('../testing/report/junit.js')
  mkdirSync(dirname(junit), { recursive: true })
  writeFileSync(junit, junitOf(report))
}
