import { styleText } from 'node:util'
import type { Outcome } from '../../index.js'

const LOOKS = {
  succeeded: ['✓', 'green'],
  refused: ['✗', 'red'],
  pending: ['…', 'yellow'],
  failed: ['✗', 'red'],
  unknown: ['?', 'magenta'],
} as const

export const dim = (text: string): string => styleText('dim', text)

export function heading(text: string): void {
  console.log(`\n${styleText('bold', text)}`)
}

export function line(who: string, text: string): void {
  console.log(`   ${dim(who.padEnd(9))}${text}`)
}

export function verdict(status: Outcome['status'], label: string, detail: string): string {
  const [mark, colour] = LOOKS[status]
  return `${styleText(colour, `${mark} ${label}`)}  ${detail}`
}
