// Builds for `npm pack` and for an install from git. npm runs it after `npm ci` too, where the source is all that is used.
import { execSync } from 'node:child_process'
import { existsSync } from 'node:fs'

const { npm_command, npm_config_local_prefix } = process.env
// An application's `npm ci` also comes here, for its git dependency, and does need the build.
const isOwnCleanInstall = npm_command === 'ci' && npm_config_local_prefix === process.cwd()

if (!isOwnCleanInstall) {
  if (!existsSync('node_modules/typescript')) {
    // The outer command's flags are inherited, and its standard output may be read as the tarball's name.
    execSync('npm ci --include=dev --no-global --no-dry-run --no-audit --no-fund', { stdio: ['ignore', 2, 2] })
  }
  await import('./build.mjs')
}
