import { execSync } from 'node:child_process'
import { rmSync, writeFileSync } from 'node:fs'

rmSync('dist', { recursive: true, force: true })
execSync('tsc -p tsconfig.build.json', { stdio: 'inherit' })

// The page ships as text in a module, so that it needs no esbuild and survives an application's own bundler.
const { loadAssets } = await import('../dist/console/assets.js')
writeFileSync(
  'dist/console/assets.js',
  `export const loadAssets = async () => (${JSON.stringify(await loadAssets())})\n`,
)
