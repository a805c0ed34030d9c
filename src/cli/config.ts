import type { Command } from 'commander'
import type { LoadOptions } from '../gateway/manifest/load.js'
import type { Manifest } from '../gateway/manifest/types.js'

/** `--config` belongs to the program, so every command takes it, before or after its own name. */
export const configPathOf = (command: Command): string =>
  command.optsWithGlobals<{ config?: string }>().config ?? 'callseal.yaml'

export async function manifestOf(command: Command, options?: LoadOptions): Promise<Manifest> {
  const { loadManifest } = await import('../gateway/manifest/load.js')
  return loadManifest(configPathOf(command), options)
}
