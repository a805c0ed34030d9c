import { existsSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

const executablePath =
  process.env.CHROMIUM_PATH ??
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
    .find(existsSync)

export const hasBrowser = executablePath !== undefined

if (!hasBrowser) {
  const missing = 'Chromium is not on PATH, and CHROMIUM_PATH is not set.'
  if (process.env.CALLSEAL_NO_SKIPS) throw new Error(missing)
  process.stderr.write(`Skipping the console's browser tests: ${missing}\n`)
}

const OFF = ['gpu', 'quic', 'background-networking', 'component-update', 'sync']

export const launch = () =>
  chromium.launch({ executablePath, args: ['--no-first-run', ...OFF.map((part) => `--disable-${part}`)] })

const axe = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8')

/** Whatever axe finds, of any severity. */
export async function accessibilityFaults(page) {
  if (!(await page.evaluate('"axe" in window'))) await page.evaluate(axe)
  const { violations } = await page.evaluate('axe.run({ resultTypes: ["violations"] })')
  return violations.map(({ id, impact, nodes }) => `${impact} ${id}: ${nodes[0].html}`)
}
