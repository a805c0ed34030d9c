import type { Command } from 'commander'
import { manifestOf } from './config.js'
import { EXIT_NO } from './failure.js'
import { askYesOrNo, canAsk, print, warn } from './terminal.js'

interface Flags {
  readonly yes?: boolean
  readonly dryRun?: boolean
}

async function lock({ yes, dryRun }: Flags, command: Command): Promise<void> {
  const manifest = await manifestOf(command, { variablesIn: ['servers'] })
  const { readLock, writeLock } = await import('../gateway/manifest/lock-file.js')
  const { describeChange, proposePins } = await import('../gateway/manifest/repin.js')
  const { servers, changes, notes } = await proposePins(manifest, readLock(manifest.lockFile))

  for (const change of changes) for (const line of describeChange(change)) print(line)
  for (const note of notes) warn(note)
  if (changes.length > 0) {
    const asks = !yes && canAsk() && changes.some(({ before, after }) => before && after)
    if (dryRun || (asks && !(await askYesOrNo('Accept these changes?')))) {
      warn('The lock was left as it is.')
      process.exitCode = EXIT_NO
      return
    }
  }
  if (!dryRun) writeLock(manifest.lockFile, { ...readLock(manifest.lockFile), servers })
  const count = Object.values(servers).flat().length
  print(
    changes.length > 0 ? `Pinned ${count} tools in ${manifest.lockFile}.` : 'The pinned definitions are up to date.',
  )
}

export function addLockCommand(program: Command): void {
  program
    .command('lock')
    .description("show how the servers' tools differ from callseal.lock.json, and accept the changes")
    .option('-y, --yes', 'do not ask; with no terminal, nothing is asked anyway')
    .option('--dry-run', 'only show the changes, and exit 1 if there are any')
    .action(lock)
}
