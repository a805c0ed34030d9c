import { shown } from '../cases/ending.js'
import type { Difference } from '../lock/change.js'
import { groupedBy, type Report, type Result } from './report.js'

const TITLES: Readonly<Record<string, string>> = {
  cases: 'Cases',
  coverage: 'Three cases for every tool',
  probes: 'Generated probes',
  review: 'Design review',
  lock: 'Changes since the lock',
}

const MARKS = { passed: 'ok', failed: 'FAIL', waived: 'waived', skipped: 'skip' }

const exampleLines = (example: Result['example'], indent: string) =>
  example === undefined ? [] : [`${indent}for example: ${shown(example)}`]

export const differenceLines = ({ direction, at, words, example }: Difference): string[] => [
  `${direction}: ${at}: ${words}`,
  ...exampleLines(example, '  '),
]

function linesOf({ at, status, kind, message, example, file, line }: Result): string[] {
  const head = [file && `${file}:${line}`, kind, at, message].filter(Boolean).join(': ')
  return [`  ${MARKS[status].padEnd(6)} ${head}`, ...exampleLines(example, ' '.repeat(9))]
}

/** Results with the same fix stand together, above it. */
const withFixes = (results: readonly Result[]) =>
  groupedBy(results, ({ fix = '' }) => fix).flatMap(([fix, own]) => [
    ...own.flatMap(linesOf),
    ...(fix ? [`${' '.repeat(9)}fix: ${fix}`] : []),
  ])

const counted = (counts: Report['counts']) =>
  Object.entries(counts)
    .map(([what, count]) => `${count.toLocaleString('en-US')} ${count === 1 ? what.replace(/s$/, '') : what}`)
    .join(', ')

export function checkLines({ ok, file, counts, results }: Report): string[] {
  const notable = results.filter(
    ({ status, kind }) => status === 'failed' || status === 'skipped' || kind === 'narrower',
  )
  const failures = results.filter(({ status }) => status === 'failed')
  const finding = failures.find(({ section }) => section === 'review')
  const waiving = [
    '  To accept a finding, add it to the case file with the reason:',
    `    waive: [{ rule: ${finding?.kind}, at: ${JSON.stringify(finding?.at)}, reason: ... }]`,
  ]
  return [
    ...groupedBy(notable, ({ section }) => section).flatMap(([section, own]) => [
      TITLES[section] ?? section,
      ...withFixes(own),
      ...(section === 'review' && finding ? waiving : []),
      '',
    ]),
    `${file} ${ok ? 'passed' : `failed, with ${counted({ findings: failures.length })}`} (${counted(counts)}).`,
  ]
}

export function dryRunLines({ ok, file, results, notTested = [] }: Report): string[] {
  return [
    ...groupedBy(results, ({ section }) => section).flatMap(([section, own]) => [
      section.replace(/^./, (first) => first.toUpperCase()),
      ...withFixes(own),
      '',
    ]),
    'Not tested',
    ...notTested.map((line) => `  ${line}`),
    '',
    `${file}: ${ok ? 'nothing that was tried got through' : 'the dry run found faults'}. This certifies nothing.`,
  ]
}
